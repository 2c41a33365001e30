// The page of one run. It follows the run's stream, and reloads what is visible after each event.
import { follow, get, runPath, throttled } from "./api.js";
import { notify, sendVerb } from "./dialogs.js";
import { h, needsRedraw, put, tabs } from "./dom.js";
import { clockOf, now } from "./format.js";
import { GraphView } from "./graph.js";
import { Header } from "./header.js";
import { NodePanel } from "./node-panel.js";
import { ReportTabs } from "./report-tabs.js";
import { Requests } from "./requests.js";
import { go, link } from "./route.js";
import { TimelineView } from "./timeline.js";

const TABS = {
  graph: "Graph",
  timeline: "Timeline",
  evidence: "Evidence",
  changes: "Changes",
  cost: "Cost",
  revisions: "Revisions",
  report: "Report",
};
const KEYS = { p: "Pause", r: "Resume", s: "Step", x: "Cancel" };
const MAX_REQUESTS = 20;
const RELOAD_TICKS = 5;

const scripts = globalThis.trustedTypes?.createPolicy("worker", {
  createScriptURL: () => "layout-worker.js",
});

function arrangeInWorker(shape) {
  const worker = new Worker(scripts?.createScriptURL("") ?? "layout-worker.js", { type: "module" });
  worker.postMessage(shape);
  return new Promise((done, fail) => {
    worker.onmessage = ({ data }) => done(data);
    worker.onerror = ({ message }) => fail(new Error(`The graph cannot be laid out: ${message}`));
  }).finally(() => worker.terminate());
}

export class RunPage {
  #refresh = throttled(() => this.#load());
  #redraw = throttled(() =>
    this.#draw().catch((error) => error.status || error.offline || notify(error.message)),
  );
  #closed = new AbortController();
  #following = false;
  #ticks = 0;
  #picture = null;
  #received = 0;
  #tab = "graph";
  #panel = null;
  // Whether the card for revising a complete run is shown.
  #revising = false;
  #header = new Header(() => {
    this.#revising = true;
    this.#refresh();
  });
  #requests = new Requests();
  #graph = new GraphView(arrangeInWorker, (node) => go({ node }));
  #timeline = new TimelineView((node) => go({ node }));
  #sections = new ReportTabs();
  #tabs = tabs("Views of the run", TABS, (tab) => go({ tab }));
  #view = h("div.view", { role: "tabpanel" });
  #aside = h("aside", this.#requests.element);
  #content = [this.#header.element, h("div.views", this.#tabs.element, this.#view), this.#aside];
  #onStateChange;

  /** `onStateChange` is called when the run's state changes. */
  constructor(id, onStateChange) {
    [this.id, this.#onStateChange] = [id, onStateChange];
    this.element = h("main.run");
  }

  visit({ tab, node }) {
    this.#tab = Object.hasOwn(TABS, tab) ? tab : "graph";
    this.#tabs.mark(this.#tab);
    const { element } =
      { graph: this.#graph, timeline: this.#timeline }[this.#tab] ?? this.#sections;
    if (!element.parentElement) put(this.#view, element);
    if (node !== this.#panel?.id) this.#openPanel(node);
    this.#refresh();
  }

  leave() {
    this.#closed.abort();
  }

  tick() {
    if (!this.#picture) return;
    this.#requests.tick();
    this.#panel?.tick();
    const { state } = this.#picture.run;
    if (state === "COMPLETE" || state === "FAILED") return;
    // Waits grow with no event, and a backoff can turn into a wait for a slot.
    if (this.#tab === "timeline") this.#timeline.paint(now());
    if (["timeline", "cost"].includes(this.#tab) && ++this.#ticks % RELOAD_TICKS === 0)
      this.#redraw();
    if (state !== "RUNNING") return;
    this.#header.show(this.#picture, this.#received);
    if (this.#tab === "graph") this.#graph.paint(now());
  }

  key(key) {
    const tab = Object.keys(TABS)[key - 1];
    if (tab) go({ tab });
    else if (key === "Escape") go({ node: null });
    else if (key === "/") this.#view.querySelector("input[type=search]")?.focus();
    else if (key in KEYS) this.#header.press(KEYS[key]);
    else return false;
    return true;
  }

  #openPanel(node) {
    const old = this.#panel;
    const hadFocus = old?.element.contains(document.activeElement);
    old?.element.remove();
    this.#panel = node ? new NodePanel(this.id, node) : null;
    if (this.#panel) this.#aside.append(this.#panel.element);
    this.#graph.select(node);
    this.#panel?.refresh();
    if (hadFocus) node ? this.#panel.element.focus() : this.#graph.focus(old.id);
  }

  async #load() {
    if (this.#closed.signal.aborted) return;
    try {
      const picture = await get(runPath(this.id, "/picture"));
      const requests = (
        await Promise.all([this.#pending(picture), this.#revisable(picture)])
      ).flat();
      // A name such as `last` could come to mean another run while this one is open.
      if (picture.run.run !== this.id)
        return location.replace(
          link({ run: picture.run.run, tab: this.#tab, node: this.#panel?.id }),
        );
      this.#show(picture, requests);
    } catch (error) {
      if (error.status) this.#fail(error);
      else setTimeout(this.#refresh, 1000);
    }
  }

  /** The first few requests, and the selected node's. */
  async #pending({ nodes }) {
    const waiting = nodes.filter((node) => node.waits_for).map((node) => node.id);
    if (!waiting.length) return [];
    const path = runPath(this.id, "/pending");
    const found = await get(path, { limit: MAX_REQUESTS, expired: true });
    const node = this.#panel?.id;
    if (waiting.includes(node) && !found.some((one) => one.node === node))
      found.push(...(await get(path, { node, expired: true })));
    return found.map((request) => ({ ...request, run: this.id }));
  }

  /** The failed gates and spent loops, or the complete run, in the shape of requests. */
  async #revisable({ nodes, revisable }) {
    this.#revising &&= revisable;
    const isRefusal = (node) => node.status === "failed" && (node.kind === "gate" || node.back);
    if (!(revisable ? this.#revising : nodes.some(isRefusal))) return [];
    const found = await get(runPath(this.id, "/revisable"), { limit: MAX_REQUESTS });
    return found
      .filter((one) => one.node || this.#revising)
      .map((one) => ({ ...one, run: this.id, reason: one.node ? "refused" : "complete" }));
  }

  #show(picture, requests) {
    const before = this.#picture?.run;
    [this.#picture, this.#received] = [picture, now()];
    if (needsRedraw(this.element, null)) put(this.element, this.#content);
    this.#header.show(picture, this.#received);
    this.#requests.show(requests);
    const removed = picture.removed.map((node) => ({ ...node, removed: true }));
    this.#panel?.update(
      [...picture.nodes, ...removed].filter((node) => node.parent === this.#panel.id),
      picture.run,
    );
    this.#redraw();
    if (before && before.state !== picture.run.state) this.#onStateChange();
    if (!this.#following)
      follow(this.id, () => this.#picture.run.seq, this.#refresh, this.#closed.signal);
    this.#following = true;
  }

  async #draw() {
    const picture = this.#picture;
    if (this.#tab === "graph") await this.#graph.show(picture.nodes, clockOf(picture.run));
    else if (this.#tab === "timeline")
      this.#timeline.show(await get(runPath(this.id, "/timeline")), now());
    else await this.#sections.show(this.#tab, picture);
  }

  #fail({ message, kind }) {
    const salvage = async () => {
      const made = await sendVerb(this.id, "salvage");
      if (made) location.hash = link({ run: made.run });
    };
    const offer =
      kind === "JournalDamaged" &&
      h("button", { onclick: salvage }, "Make a new run from the undamaged part");
    if (needsRedraw(this.element, message))
      put(this.element, h("div.blank", h("h1", this.id), h("p", message), offer));
  }
}
