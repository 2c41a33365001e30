// The graph of a run. It is laid out when its shape changes, and otherwise only recoloured.
import { h, needsRedraw, put, set, svg } from "./dom.js";
import { ENDED, count, elapsed, money, remark, timerText } from "./format.js";

const MARGIN = 24;
const TOOLS = 32;
const MAX_CELLS = 2000;
const ARROWS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };
const KINDS = { run: "command", approve: "approval" };
const WAITS = {
  approval: "needs approval",
  turn: "your turn",
  question: "has a question",
  verdict: "could not judge",
  reconcile: "effect in doubt",
  conflict: "merge conflict",
  repair: "under repair",
  signal: "needs a signal",
};

export class GraphView {
  #arrange;
  #onSelect;
  #nodes = new Map();
  #children = new Map();
  #buttons = new Map();
  #edges = [];
  #drawing = null;
  #selected = null;
  #now = 0;
  // Null until the user zooms. Until then the drawing is scaled to the window.
  #zoom = null;
  #scale = 1;
  #sheet = h("div.sheet");
  #frame = h("div.frame", this.#sheet);
  #hint = h(
    "p.hint",
    { hidden: true },
    "Drawn by waves. Choose a node to see what it needs, and what needs it.",
  );
  #window = h("div.window", this.#frame);

  /** `arrange` gives a promise of a layout. `onSelect` gets the id of a clicked node. */
  constructor(arrange, onSelect) {
    this.#arrange = arrange;
    this.#onSelect = onSelect;
    const tool = (label, sign, onclick) =>
      h("button", { "aria-label": label, title: label, onclick }, sign);
    const find = h("input", {
      type: "search",
      placeholder: "Find a node",
      "aria-label": "Find a node",
      onkeydown: (event) => event.key === "Enter" && this.#find(find.value),
    });
    this.element = h(
      "div.graph",
      this.#hint,
      h(
        "div.tools",
        find,
        tool("Zoom out", "−", () => this.#zoomTo(this.#scale / 1.25)),
        tool("Zoom in", "+", () => this.#zoomTo(this.#scale * 1.25)),
        tool("Fit the whole graph", "Fit", () => this.#zoomTo(this.#scaleToFit(true))),
      ),
      set(this.#window, {
        onkeydown: (event) => this.#move(event),
        onwheel: (event) => this.#wheel(event),
      }),
    );
    this.#dragToScroll();
    new ResizeObserver(() => requestAnimationFrame(() => this.#resize())).observe(this.#window);
  }

  async show(nodes, now) {
    this.#nodes = new Map(nodes.map((node) => [node.id, node]));
    this.#children = Map.groupBy(nodes, (node) => node.parent ?? null);
    const shape = this.#shape(null);
    const cells = nodes.filter((node) => node.role).map((node) => node.id);
    if (needsRedraw(this.#sheet, [shape, cells])) this.#draw(await this.#arrange(shape));
    this.paint(now);
  }

  paint(now) {
    this.#now = now;
    for (const [id, button] of this.#buttons) this.#paintNode(this.#nodes.get(id), button);
    for (const { from, to, back, path } of this.#edges) {
      const [above, below] = [this.#nodes.get(from), this.#nodes.get(to)];
      const taken = back
        ? above?.round > 1
        : above?.status === "passed" && below?.status !== "skipped";
      path.classList.toggle("taken", taken);
    }
  }

  select(id) {
    if (id === this.#selected) return;
    this.#selected = id;
    this.#markSelected();
    this.#reveal(id);
  }

  focus(id) {
    this.#buttons.get(id)?.focus();
  }

  #shape(parent) {
    return this.#inside(parent, false).map(({ id, wave, needs = [], back = [] }) => {
      const inner = this.#shape(id);
      const cells = Math.min(this.#inside(id, true).length, MAX_CELLS);
      return { id, wave, needs, back, cells, inner: inner.length ? inner : null };
    });
  }

  /** A node's items and repair, which are drawn as cells, or else the nodes of its inner graph. */
  #inside(id, cells) {
    return (this.#children.get(id) ?? []).filter((node) => Boolean(node.role) === cells);
  }

  #draw(drawing) {
    const focused = [...this.#buttons].find(([, button]) => button === document.activeElement)?.[0];
    const first = !this.#drawing;
    [this.#drawing, this.#buttons, this.#edges] = [drawing, new Map(), []];
    put(this.#sheet, this.#level(drawing), {
      style: pixels({ width: drawing.width, height: drawing.height }),
    });
    this.#resize();
    this.#markSelected();
    this.focus(focused);
    this.#hint.hidden = !drawing.waves;
    if (first) this.#reveal(this.#selected ?? this.#mostUrgent());
  }

  #mostUrgent() {
    const nodes = [...this.#nodes.values()];
    const urgent = ["waiting", "running", "failed"].map((status) =>
      nodes.find((node) => node.status === status),
    );
    return (urgent.find(Boolean) ?? nodes[0])?.id;
  }

  /** Scrolls the drawing, and not the page around it. */
  #reveal(id) {
    const box = this.#buttons.get(id)?.getBoundingClientRect();
    const room = this.#window.getBoundingClientRect();
    if (!box) return;
    const by = (low, high) =>
      box[low] < room[low] || box[high] > room[high]
        ? (box[low] + box[high] - room[low] - room[high]) / 2
        : 0;
    this.#window.scrollBy(by("left", "right"), by("top", "bottom"));
  }

  #level({ width, height, boxes, packs, edges }) {
    const paths = edges.map((edge) => {
      const path = svg("path", { d: curve(edge.points), class: edge.back ? "edge back" : "edge" });
      this.#edges.push({ ...edge, path });
      return path;
    });
    return [
      svg("svg", { width, height, "aria-hidden": "true" }, paths),
      packs.map((pack) => h("div.pack", { style: placed(pack) })),
      boxes.map((box) => this.#box(box)),
    ];
  }

  #box(box) {
    const cells = this.#inside(box.id, true).slice(0, MAX_CELLS);
    const inner = box.inner && { top: box.top, left: (box.width - box.inner.width) / 2 };
    return h(
      "div.box",
      { style: placed(box) },
      this.#button("button.node", box.id),
      cells.length > 0 &&
        h(
          "div.cells",
          cells.map((cell) => this.#button("button.cell", cell.id)),
        ),
      inner && h("div.inner", { style: pixels(inner) }, this.#level(box.inner)),
    );
  }

  #button(name, id) {
    const onfocus = () => this.#makeTabStop(button);
    const button = h(name, {
      "data-node": id,
      tabindex: -1,
      onclick: () => this.#onSelect(id),
      onfocus,
    });
    this.#buttons.set(id, button);
    return button;
  }

  #paintNode(node, button) {
    if (!node) return;
    const [note, side] = [this.#note(node), elapsed(node, this.#now)];
    if (!needsRedraw(button, [node.status, node.title, node.item, note, side])) return;
    const label = [node.id, node.item, node.title, node.status, note].filter(Boolean).join(", ");
    set(button, { "data-status": node.status, "aria-label": node.role && label, title: label });
    if (node.role) return;
    button.parentElement.dataset.status = node.status;
    const name = node.parent ? node.id.slice(node.parent.length + 1) : node.id;
    const mark = h(node.waits_for === "time" ? "i.mark.timer" : "i.mark", {
      role: "img",
      "aria-label": node.status,
    });
    put(button, mark, h("b", name), h("span.side", side), h("span.note", note));
  }

  #note(node) {
    const items = this.#inside(node.id, true).filter((one) => one.role === "item");
    const ended = items.filter((item) => ENDED.has(item.status)).length;
    const facts = [
      standing(node),
      node.winner && `${node.winner.slice(node.id.length)} won`,
      items.length && `${count(ended)} of ${count(items.length)}`,
      node.round > 1 && `round ${node.round}`,
      node.attempts > 1 && `attempt ${node.attempts}`,
      node.total_cost_usd && money(node.total_cost_usd),
      node.title,
    ];
    return facts.filter(Boolean).join(" · ");
  }

  #markSelected() {
    this.#sheet.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const button = this.#buttons.get(this.#selected);
    button?.setAttribute("aria-current", "true");
    const needs = new Set(this.#nodes.get(this.#selected)?.needs);
    for (const [id, other] of this.#drawing?.waves ? this.#buttons : []) {
      const related =
        id === this.#selected ||
        needs.has(id) ||
        this.#nodes.get(id)?.needs?.includes(this.#selected);
      if (other.matches(".node"))
        other.parentElement.classList.toggle("faded", Boolean(button) && !related);
    }
    if (button || !this.#sheet.querySelector("[tabindex='0']")) {
      this.#makeTabStop(button ?? this.#buttons.values().next().value);
    }
  }

  #makeTabStop(button) {
    this.#sheet.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    button?.setAttribute("tabindex", 0);
  }

  /** An arrow key goes to the nearest node in its direction. */
  #move(event) {
    const way = ARROWS[event.key];
    if (!way || event.altKey || event.metaKey || !event.target.dataset.node) return;
    event.preventDefault();
    const from = centre(event.target);
    let [best, least] = [null, Infinity];
    for (const button of this.#buttons.values()) {
      const [dx, dy] = centre(button).map((value, axis) => value - from[axis]);
      const ahead = dx * way[0] + dy * way[1];
      const distance = ahead + Math.abs(dx * way[1] + dy * way[0]) * (way[0] ? 8 : 0.3);
      if (ahead > 1 && distance < least) [best, least] = [button, distance];
    }
    best?.focus();
  }

  /** The next node after the selected one whose id, title, item or status holds the words. */
  #find(words) {
    const fits = (node) =>
      `${node.id} ${node.title ?? ""} ${node.item ?? ""} ${node.status}`
        .toLowerCase()
        .includes(words.toLowerCase());
    const ids = [...this.#nodes.values()].filter(fits).map((node) => node.id);
    if (!ids.length) return;
    const id = ids[(ids.indexOf(this.#selected) + 1) % ids.length];
    this.select(id);
    this.#onSelect(id);
  }

  #scaleToFit(whole) {
    if (!this.#drawing) return 1;
    const across = (this.#window.clientWidth - 2 * MARGIN) / this.#drawing.width;
    const down = (this.#window.clientHeight - 2 * MARGIN - TOOLS) / this.#drawing.height;
    if (whole) return Math.min(across, down, 1);
    // By default the graph shrinks only as far as its text stays readable.
    return Math.max(Math.min(across, down < 0.8 ? 1 : down, 1), 0.7);
  }

  #resize() {
    if (!this.#drawing) return;
    const scale = (this.#scale = this.#zoom ?? this.#scaleToFit(false));
    const { width, height } = this.#drawing;
    set(this.#frame, { style: pixels({ width: width * scale, height: height * scale }) });
    this.#sheet.style.transform = `scale(${scale})`;
  }

  #zoomTo(zoom) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#window;
    const before = this.#scale;
    this.#zoom = Math.min(Math.max(zoom, 0.02), 2);
    this.#resize();
    const kept = (scroll, room) => ((scroll + room / 2) * this.#scale) / before - room / 2;
    this.#window.scrollTo(kept(scrollLeft, clientWidth), kept(scrollTop, clientHeight));
  }

  #wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.#zoomTo(this.#scale * Math.exp(-event.deltaY / 300));
  }

  #dragToScroll() {
    const view = this.#window;
    view.addEventListener("pointerdown", (event) => {
      const onScrollbar =
        event.target === view &&
        (event.offsetX > view.clientWidth || event.offsetY > view.clientHeight);
      if (event.pointerType !== "mouse" || onScrollbar || event.target.closest("button")) return;
      view.setPointerCapture(event.pointerId);
    });
    view.addEventListener("pointermove", (event) => {
      if (view.hasPointerCapture(event.pointerId) && event.pointerType === "mouse") {
        view.scrollBy(-event.movementX, -event.movementY);
      }
    });
  }
}

function standing(node) {
  if (node.waits_for === "time") return timerText(node.due, node.polls);
  if (node.waits_for) return WAITS[node.waits_for];
  // An overruled gate's verdict reads "accept", which the gate never said.
  const verdict = node.overruled_by == null && node.verdict;
  const said = [verdict, remark(node)].filter(Boolean).join(" · ");
  return said || (node.title ? "" : (KINDS[node.kind] ?? node.kind));
}

const pixels = (sizes) =>
  Object.fromEntries(Object.entries(sizes).map(([name, n]) => [name, `${n}px`]));
const placed = ({ x, y, width, height }) => pixels({ left: x, top: y, width, height });

function centre(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}

/** A curve that leaves and meets each point upright, with an arrowhead at the last. */
function curve([first, ...rest]) {
  let [path, at] = [`M${first.x},${first.y}`, first];
  const way = Math.sign(rest.at(-1).y - first.y);
  for (const point of rest) {
    const y = point === rest.at(-1) ? point.y - 7 * way : point.y;
    const middle = (at.y + y) / 2;
    path += `C${at.x},${middle} ${point.x},${middle} ${point.x},${y}`;
    at = point;
  }
  return `${path}v${6 * way}m-3.5,${-4 * way}l3.5,${4 * way}l3.5,${-4 * way}`;
}
