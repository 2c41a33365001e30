// The drawings in the file that `piton report --html` makes.
import { h, put } from "./dom.js";
import { GraphView } from "./graph.js";
import { arrange } from "./layout.js";
import { TimelineView } from "./timeline.js";

const { picture, spans, titles } = JSON.parse(document.getElementById("run").textContent);
const onSelect = (id) => graph.select(id);
const graph = new GraphView(arrange, onSelect);
const timeline = new TimelineView(onSelect);

put(
  document.getElementById("drawings"),
  h("section", h("h2", titles.graph), graph.element),
  h("section", h("h2", titles.timeline), timeline.element),
);
graph.show(picture.nodes, picture.run.updated_at);
timeline.show(spans, picture.run.updated_at);
