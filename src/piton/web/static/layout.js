// Where each node and edge of a graph goes. It touches no element, so a worker can run it.
import { Graph, layout } from "./vendor/dagre.js";

const BOX = { width: 204, height: 52 };
const CELL = 18;
const PADDING = 12;
const GAP = 10;
// More siblings than this, alike in what they need and what needs them, are packed in a grid.
const MOST_ABREAST = 6;
// dagre adds a node wherever an edge crosses a wave, and its time grows faster than their number.
const MOST_CROSSINGS = 1500;
const MOST_BLOCKS = 1200;

/** `shape` lists {id, wave, needs, back, cells, inner}, where `inner` is a shape again. */
export function arrange(shape) {
  const blocks = packed(shape.map(measured));
  const links = linksAmong(blocks);
  const { width, height } = blocks.length > MOST_BLOCKS ? tiled(blocks) : layered(blocks, links);
  const drawing = { width, height, boxes: [], packs: [], edges: links.filter((link) => link.points) };
  for (const block of blocks) place(block, drawing);
  drawing.edges = drawing.edges.map(({ from, to, back, points }) => ({ from, to, back, points }));
  return drawing;
}

function measured(node) {
  const inner = node.inner && arrange(node.inner);
  const { cells } = node;
  const across = Math.max(Math.ceil(Math.sqrt(cells * 2)) * CELL, inner?.width ?? 0);
  const width = Math.max(BOX.width, across + 2 * PADDING);
  const rows = Math.ceil(cells / Math.floor((width - 2 * PADDING) / CELL));
  const top = BOX.height + (rows ? rows * CELL + 6 : 0);
  return { ...node, inner, top, width, height: top + (inner ? inner.height + PADDING : 0) };
}

function packed(nodes) {
  const dependents = new Map(nodes.map((node) => [node.id, []]));
  for (const node of nodes) {
    for (const other of [...node.needs, ...node.back]) dependents.get(other)?.push(node.id);
  }
  const kin = (node) =>
    node.height > BOX.height || node.back.length
      ? node
      : JSON.stringify([node.needs, dependents.get(node.id)]);
  return [...Map.groupBy(nodes, kin).values()].flatMap((members) =>
    members.length > MOST_ABREAST ? [grid(members)] : members.map((one) => ({ ...one, members: [one] })),
  );
}

function grid(members) {
  const columns = Math.min(Math.ceil(Math.sqrt(members.length / 2)), 5);
  const width = columns * (BOX.width + GAP) + GAP;
  const height = Math.ceil(members.length / columns) * (BOX.height + GAP) + GAP;
  return { ...members[0], members, columns, width, height };
}

function linksAmong(blocks) {
  const home = new Map(blocks.flatMap((block) => block.members.map((one) => [one.id, block])));
  const links = (block, ids, back) =>
    [...new Set(ids.map((id) => home.get(id)))]
      .filter((above) => above && above !== block)
      .map((above) => ({ above, below: block, from: above.id, to: block.id, back }));
  return blocks.flatMap((block) => [...links(block, block.needs, false), ...links(block, block.back, true)]);
}

function layered(blocks, links) {
  const crossings = (link) => Math.max(link.below.wave - link.above.wave - 1, 0);
  const heavy = links.reduce((sum, link) => sum + crossings(link), links.length) > MOST_CROSSINGS;
  // In a heavy graph one edge into each node decides its place, and the rest run straight.
  const lead = (all) => all.reduce((one, other) => (other.above.wave > one.above.wave ? other : one));
  const routed = heavy ? [...Map.groupBy(links, (link) => link.below).values()].map(lead) : links;
  const graph = new Graph({ multigraph: true });
  const ranker = blocks.length > 200 ? "tight-tree" : "network-simplex";
  graph.setGraph({ nodesep: 22, edgesep: 18, ranksep: 34, ranker });
  // Blocks go by number: an id such as "constructor" would trip up dagre's plain objects.
  blocks.forEach((block, index) => {
    block.key = `n${index}`;
    graph.setNode(block.key, { width: block.width, height: block.height });
  });
  const ends = (link) => [link.above.key, link.below.key];
  for (const link of routed) graph.setEdge(...ends(link), { weight: link.back ? 1 : 4 }, String(link.back));
  layout(graph);
  for (const block of blocks) {
    const { x, y } = graph.node(block.key);
    Object.assign(block, { x: x - block.width / 2, y: y - block.height / 2 });
  }
  for (const link of links) link.points = course(link, graph.edge(...ends(link), String(link.back)));
  return graph.graph();
}

/** From the foot of one block to the head of the other, or the other way for a loop. */
function course({ above, below, back }, edge) {
  const bends = edge?.points.slice(1, -1) ?? [];
  const port = (block, toward, y) => {
    const middle = block.x + block.width / 2;
    const reach = back ? block.width / 2 - 24 : 0;
    return { x: middle + reach * (Math.sign((toward?.x ?? middle) - middle) || 1), y };
  };
  const first = port(above, bends[0], above.y + above.height);
  const last = port(below, bends.at(-1), below.y);
  const points = [first, ...(bends.length > 1 ? bends : []), last];
  return back ? points.reverse() : points;
}

/** Past what dagre can lay out in good time: in the order of the file, with no edges. */
function tiled(blocks) {
  const width = blocks.reduce((most, block) => Math.max(most, block.width), 5 * (BOX.width + GAP));
  let [x, y, height] = [0, 0, 0];
  for (const block of blocks) {
    if (x + block.width > width) [x, y] = [0, height + GAP];
    Object.assign(block, { x, y });
    x += block.width + GAP;
    height = Math.max(height, y + block.height);
  }
  return { width, height };
}

function place(block, drawing) {
  const { x, y, width, height, columns } = block;
  if (columns) drawing.packs.push({ x, y, width, height });
  block.members.forEach((one, index) => {
    const left = columns ? GAP + (index % columns) * (BOX.width + GAP) : 0;
    const down = columns ? GAP + Math.floor(index / columns) * (BOX.height + GAP) : 0;
    const { id, top, inner } = one;
    drawing.boxes.push({ id, x: x + left, y: y + down, width: one.width, height: one.height, top, inner });
  });
}
