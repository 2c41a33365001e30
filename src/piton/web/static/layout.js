// Where each node and edge of a graph goes. It touches no element, so a worker can run it.
import { Graph, layout } from "./vendor/dagre.js";

const BOX = { width: 204, height: 52 };
const CELL = 18;
const PADDING = 12;
const GAP = 10;
const RANK_GAP = 48;
// More siblings than this, alike in what they need and what needs them, are packed in a grid.
const MAX_SIDE_BY_SIDE = 6;
const MAX_COLUMNS = 5;
const MAX_WAVE_WIDTH = 24;
// dagre adds a node wherever an edge crosses a wave, and its time grows faster than their number.
const MAX_PARTS = 2500;
// It also recurses along every path.
const MAX_WAVES = 80;

/** `shape` lists {id, wave, needs, back, cells, inner}, where `inner` is a shape again. */
export function arrange(shape) {
  const nodes = shape.map(withSize);
  const blocks = packSiblings(nodes);
  const links = linksAmong(blocks);
  if (!nodes.length || isTooDense(blocks, links)) return layOutByWave(nodes);
  const { width, height } = layOutInSlabs(blocks, links);
  const edges = links.map(({ above, below, back, points }) => ({
    from: above.id,
    to: below.id,
    back,
    points,
  }));
  const drawing = { width, height, edges, boxes: [], packs: [] };
  for (const block of blocks) place(block, drawing);
  return drawing;
}

function withSize(node) {
  const inner = node.inner && arrange(node.inner);
  const { cells } = node;
  const across = Math.max(Math.ceil(Math.sqrt(cells * 2)) * CELL, inner?.width ?? 0);
  const width = Math.max(BOX.width, across + 2 * PADDING);
  const rows = Math.ceil(cells / Math.floor((width - 2 * PADDING) / CELL));
  const top = BOX.height + (rows ? rows * CELL + 6 : 0);
  return { ...node, inner, top, width, height: top + (inner ? inner.height + PADDING : 0) };
}

function packSiblings(nodes) {
  const dependents = new Map(nodes.map((node) => [node.id, []]));
  for (const node of nodes) {
    for (const other of [...node.needs, ...node.back]) dependents.get(other)?.push(node.id);
  }
  const siblingKey = (node) =>
    node.height > BOX.height || node.back.length
      ? node
      : JSON.stringify([node.needs, dependents.get(node.id)]);
  return [...Map.groupBy(nodes, siblingKey).values()].flatMap((members) =>
    members.length > MAX_SIDE_BY_SIDE
      ? [grid(members)]
      : members.map((one) => ({ ...one, members: [one] })),
  );
}

function grid(members) {
  const columns = Math.min(Math.ceil(Math.sqrt(members.length / 2)), MAX_COLUMNS);
  const width = gridWidth(columns);
  const height = Math.ceil(members.length / columns) * (BOX.height + GAP) + GAP;
  return { ...members[0], members, columns, width, height };
}

function linksAmong(blocks) {
  const home = new Map(blocks.flatMap((block) => block.members.map((one) => [one.id, block])));
  const links = (block, ids, back) =>
    [...new Set(ids.map((id) => home.get(id)))]
      .filter((above) => above && above !== block)
      .map((above) => ({ above, below: block, back }));
  return blocks.flatMap((block) => [
    ...links(block, block.needs, false),
    ...links(block, block.back, true),
  ]);
}

/** A deep graph is laid out in slabs, one below the other. */
function layOutInSlabs(blocks, links) {
  const slabOf = (block) => Math.floor(block.wave / MAX_WAVES);
  const within = links.filter((link) => slabOf(link.above) === slabOf(link.below));
  const linksIn = Map.groupBy(within, (link) => slabOf(link.below));
  const slabs = [...Map.groupBy(blocks, slabOf)]
    .sort(([one], [other]) => one - other)
    .map(([slab, own]) => ({ own, graph: runDagre(own, linksIn.get(slab) ?? []) }));
  const width = Math.max(...slabs.map(({ graph }) => graph.graph().width));
  // A band is the strip that one row of blocks takes up. Its key is the y of its middle.
  const bands = new Map();
  let height = -RANK_GAP;
  for (const { own, graph } of slabs) {
    const [left, down] = [(width - graph.graph().width) / 2, height + RANK_GAP];
    const moved = ({ x, y }) => ({ x: x + left, y: y + down });
    for (const [y, row] of Map.groupBy(own, (block) => moved(graph.node(block.key)).y)) {
      const half = Math.max(...row.map((block) => block.height)) / 2;
      const band = { top: y - half, bottom: y + half };
      bands.set(y, band);
      for (const block of row) {
        Object.assign(block, {
          band,
          x: moved(graph.node(block.key)).x - block.width / 2,
          y: band.top,
        });
      }
    }
    for (const edge of graph.edges().map((name) => graph.edge(name))) {
      edge.link.bends = edge.points.slice(1, -1).map(moved);
    }
    height = down + graph.graph().height;
  }
  for (const link of links) link.points = edgePoints(link, bands);
  return { width, height };
}

function runDagre(blocks, links) {
  const graph = new Graph({ multigraph: true });
  const ranker = blocks.length > 200 ? "tight-tree" : "network-simplex";
  graph.setGraph({ nodesep: 22, edgesep: 18, ranksep: RANK_GAP, ranker });
  // dagre puts first what it is given last, and the order of the file should read from the left.
  blocks.toReversed().forEach((block, index) => {
    // Not by id: one such as "constructor" would trip up its plain objects.
    block.key = `n${index}`;
    graph.setNode(block.key, { width: block.width, height: block.height });
  });
  for (const link of links.toReversed()) {
    graph.setEdge(
      link.above.key,
      link.below.key,
      { link, weight: link.back ? 1 : 4 },
      String(link.back),
    );
  }
  layout(graph);
  return graph;
}

/** From the bottom of one block to the top of the next, reversed for a loop. It bends between rows. */
function edgePoints({ above, below, back, bends = [] }, bands) {
  const port = (block, toward) => {
    const middle = block.x + block.width / 2;
    return back
      ? middle + (block.width / 2 - 24) * ((toward?.x ?? middle) < middle ? -1 : 1)
      : middle;
  };
  const through = (x, { top, bottom }) => [
    { x, y: top },
    { x, y: bottom },
  ];
  const points = [
    ...through(port(above, bends[0]), { top: above.y + above.height, bottom: above.band.bottom }),
    ...bends.flatMap(({ x, y }) => (bands.has(y) ? through(x, bands.get(y)) : [])),
    { x: port(below, bends.at(-1)), y: below.y },
  ].filter((point, index, all) => point.y !== all[index - 1]?.y);
  return back ? points.reverse() : points;
}

/** Whether there are too many edges for a reader to follow, and for dagre to route quickly. */
function isTooDense(blocks, links) {
  const crossings = links.reduce(
    (sum, link) => sum + Math.max(link.below.wave - link.above.wave, 1),
    0,
  );
  const waves = [...Map.groupBy(blocks, (block) => block.wave).values()];
  return (
    blocks.length + crossings > MAX_PARTS || waves.some((wave) => wave.length > MAX_WAVE_WIDTH)
  );
}

/** Each wave as a grid of boxes, in the order of the file, with no edges. */
function layOutByWave(nodes) {
  const width = nodes.reduce(
    (most, node) => Math.max(most, node.width + 2 * GAP),
    gridWidth(MAX_COLUMNS),
  );
  const drawing = { width, height: -2 * GAP, edges: [], boxes: [], packs: [], waves: true };
  for (const [, wave] of [...Map.groupBy(nodes, (node) => node.wave)].sort(([a], [b]) => a - b)) {
    const top = drawing.height + 2 * GAP;
    let [x, y, bottom] = [GAP, top + GAP, top];
    for (const node of wave) {
      if (x + node.width > width) [x, y] = [GAP, bottom + GAP];
      drawing.boxes.push(boxAt(node, x, y));
      x += node.width + GAP;
      bottom = Math.max(bottom, y + node.height);
    }
    drawing.height = bottom + GAP;
    drawing.packs.push({ x: 0, y: top, width, height: drawing.height - top });
  }
  return drawing;
}

function place(block, drawing) {
  const { x, y, width, height, columns } = block;
  if (columns) drawing.packs.push({ x, y, width, height });
  block.members.forEach((one, index) => {
    const left = columns ? GAP + (index % columns) * (BOX.width + GAP) : 0;
    const down = columns ? GAP + Math.floor(index / columns) * (BOX.height + GAP) : 0;
    drawing.boxes.push(boxAt(one, x + left, y + down));
  });
}

const boxAt = ({ id, width, height, top, inner }, x, y) => ({
  id,
  x,
  y,
  width,
  height,
  top,
  inner,
});
const gridWidth = (columns) => columns * (BOX.width + GAP) + GAP;
