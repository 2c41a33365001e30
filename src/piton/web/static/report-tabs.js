// The tabs that are drawn from the run's report.
import { download, get, runPath } from "./api.js";
import { notify } from "./dialogs.js";
import { empty, h, needsRedraw, put } from "./dom.js";
import { count, dateTime, plural } from "./format.js";
import { linkToNode } from "./route.js";

// Tab -> the report's sections in it, and what it says when they are all absent.
const TABS = {
  evidence: [["evidence"], "No check, produced file or verification is on record yet."],
  changes: [
    ["candidates", "changes"],
    "No change or external action is on record. Files are tracked under git, in a graph with an agent, a node with writes, or a verify node.",
  ],
  cost: [["cost"]],
  revisions: [["decisions", "recoveries"]],
  report: [["state", "next", "uncertainty", "unresolved", "path", "journal"]],
};
const MAX_ROWS = 200;

export class ReportTabs {
  element = h("div.prose");

  async show(tab, { run, removed }) {
    const [keys, none] = TABS[tab];
    const [parts, revisions] = await Promise.all([
      get(runPath(run.run, "/sections")),
      tab === "revisions" && get(runPath(run.run, "/revisions")),
    ]);
    const shown = keys.flatMap((key) => parts.filter((part) => part.key === key));
    if (!needsRedraw(this.element, [tab, shown, revisions, removed])) return;
    put(
      this.element,
      tab === "report" && files(run.run),
      revisions &&
        h("section", h("h2", "Revisions"), h("ol.revisions", revisions.toReversed().map(revision))),
      shown.map((part) => h("section", h("h2", part.title), part.blocks.map(toElement))),
      revisions && removedNodes(removed),
      !shown.length && none && empty(none),
    );
  }
}

function toElement(part) {
  return typeof part === "string"
    ? part
    : h(part.tag, { class: part.look }, part.children.map(toElement));
}

function files(run) {
  const save = (ending) =>
    download(`${run}.${ending}`, runPath(run, `/report.${ending}`)).catch((e) => notify(e.message));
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
    h("span.dim", ` ${dateTime(at)} · ${plural(nodes, "node")}`, by.name && ` · by ${by.name}`),
    by.reason && h("p", by.reason),
    edits.length > 0 &&
      h(
        "ul",
        edits.slice(0, MAX_ROWS).map((edit) => h("li", edit)),
      ),
    edits.length > MAX_ROWS && h("p.dim", `and ${count(edits.length - MAX_ROWS)} more`),
  );
}

function removedNodes(nodes) {
  const links = nodes
    .slice(0, MAX_ROWS)
    .map(({ id, status }) => h("li", h("a", { href: linkToNode(id) }, id), ` ${status}`));
  return nodes.length > 0 && h("section", h("h2", "No longer in the graph"), h("ul", links));
}
