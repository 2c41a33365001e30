// The tabs that are drawn from the run's report.
import { download, get, ofRun } from "./api.js";
import { changed, h, put } from "./dom.js";
import { count, moment, money, plural } from "./format.js";
import { notify } from "./notices.js";
import { link, route } from "./route.js";

// Tab -> the report's sections in it, and what it says when they are all absent.
const TABS = {
  evidence: [["evidence"], "No check, promised file or verification is on record yet."],
  changes: [["changes"], "No node has changed a file under git, or acted outside."],
  cost: [["cost"]],
  revisions: [["decisions", "recoveries"]],
  report: [["state", "next", "uncertainty", "unresolved", "path", "journal"]],
};
const MOST_ROWS = 200;

export class Sections {
  element = h("div.prose");

  async show(tab, { run, nodes }) {
    const [keys, none] = TABS[tab];
    const [parts, revisions] = await Promise.all([
      get(ofRun(run.run, "/sections")),
      tab === "revisions" && get(ofRun(run.run, "/revisions")),
    ]);
    const shown = keys.flatMap((key) => parts.filter((part) => part.key === key));
    if (!changed(this.element, [tab, shown, revisions])) return;
    put(
      this.element,
      tab === "report" && files(run.run),
      revisions &&
        h("section", h("h2", "Revisions"), h("ol.revisions", revisions.toReversed().map(revision))),
      shown.map((part) => h("section", h("h2", part.title), part.blocks.map(built))),
      tab === "cost" && costliest(nodes),
      !shown.length && none && h("p.empty", none),
    );
  }
}

function built(part) {
  return typeof part === "string"
    ? part
    : h(part.tag, { class: part.look }, part.children.map(built));
}

function files(run) {
  const save = (ending) =>
    download(`${run}.${ending}`, ofRun(run, `/report.${ending}`)).catch((e) => notify(e.message));
  return h(
    "div.buttons",
    h("button", { onclick: () => save("html") }, "Save as HTML"),
    h("button", { onclick: () => save("md") }, "Save as Markdown"),
  );
}

function revision({ revision, at, by, nodes, edits }) {
  return h(
    "li",
    h("b", `Revision ${revision}`),
    h("span.dim", ` ${moment(at)} · ${plural(nodes, "node")}`, by.name && ` · by ${by.name}`),
    by.reason && h("p", by.reason),
    edits.length > 0 &&
      h(
        "ul",
        edits.slice(0, MOST_ROWS).map((edit) => h("li", edit)),
      ),
    edits.length > MOST_ROWS && h("p.dim", `and ${count(edits.length - MOST_ROWS)} more`),
  );
}

function costliest(nodes) {
  const spenders = nodes.filter((node) => node.tokens || node.cost_usd);
  spenders.sort((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0) || b.tokens - a.tokens);
  const row = ({ id, tokens = 0, cost_usd }) =>
    h(
      "tr",
      h("td", h("a", { href: link({ ...route(), node: id }) }, id)),
      h("td", count(tokens)),
      h("td", cost_usd == null ? "unknown" : money(cost_usd)),
    );
  const head = h(
    "thead",
    h(
      "tr",
      ["Node", "Tokens", "Cost"].map((name) => h("th", name)),
    ),
  );
  const table = h("div.table", h("table", head, h("tbody", spenders.slice(0, MOST_ROWS).map(row))));
  return spenders.length > 0 && h("section", h("h2", "By node, in its latest round"), table);
}
