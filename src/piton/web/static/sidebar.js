// The project's runs, the link to the inbox, and the theme button.
import { openDialog } from "./dialogs.js";
import { definitions, h, needsRedraw, put, set, syncChildren } from "./dom.js";
import { count, dateTime, day, dayBounds, progress, stateLabel, timeOfDay } from "./format.js";
import { progressBar } from "./header.js";
import { link } from "./route.js";

const THEMES = ["auto", "light", "dark"];
const KEYS = {
  "1 to 7": "The views of a run",
  "Arrows, Enter": "Move about the graph, and open a node",
  "/": "Find a node by its id, title, item or status",
  Esc: "Close the node",
  "p, r, s, x": "Pause, resume, step, cancel",
  "j, k": "The next or the previous run",
  i: "The inbox",
};

export function showKeys() {
  const rows = Object.entries(KEYS).map(([key, does]) => [h("code", key), does]);
  openDialog("Keys", definitions("dl.keys", rows));
}

export class Sidebar {
  #links = new Map();
  #list = h("div.runs");
  #inbox = h("a.to-inbox", { href: link({ view: "inbox" }) });
  #more;
  #days = new Map();
  #words = h("input", {
    type: "search",
    placeholder: "Name, state or input",
    "aria-label": "Filter runs",
  });
  #date = h("input", { type: "date", "aria-label": "Started on" });
  #none = h("p.empty", { hidden: true }, "No run matches.");

  /** `more` is called when older runs are asked for, and `onFilter` when the filter changes. */
  constructor(more, onFilter) {
    const filter = h("div.filter", { oninput: onFilter }, this.#words, this.#date);
    this.#more = h("button.quiet", { hidden: true, onclick: more }, "Older runs");
    const brand = h("span.brand", h("img", { src: "icon.svg", alt: "" }), "Piton");
    const menu = h(
      "button.menu",
      {
        "aria-expanded": "false",
        onclick: () => this.#setDrawerOpen(menu.ariaExpanded !== "true"),
      },
      "Runs",
    );
    const footer = h("footer", themeButton(), h("button.quiet", { onclick: showKeys }, "Keys"));
    const drawer = h("div.drawer", {
      onclick: (event) => event.target.closest("a") && this.#setDrawerOpen(false),
    });
    put(drawer, filter, h("div.scroll", this.#list, this.#none, this.#more), footer);
    this.element = h(
      "nav",
      { "aria-label": "Runs" },
      h("header", brand, this.#inbox, menu),
      drawer,
    );
  }

  /** The filter, as the query of a search. */
  get filter() {
    return { words: this.#words.value, ...(this.#date.value && dayBounds(this.#date.value)) };
  }

  show(runs, open, hasMore) {
    if (needsRedraw(this.#inbox, open.length))
      put(this.#inbox, "Inbox", open.length > 0 && h("b", count(open.length)));
    this.#more.hidden = !hasMore;
    this.#links = new Map(runs.map((run) => [run.run, this.#entry(run)]));
    this.#none.hidden = runs.length > 0 || !(this.#words.value || this.#date.value);
    const rows = [...Map.groupBy(runs, (run) => day(run.created_at))].flatMap(([name, own]) => {
      if (!this.#days.has(name)) this.#days.set(name, h("h3", name));
      return [this.#days.get(name), ...own.map((run) => this.#links.get(run.run))];
    });
    syncChildren(this.#list, rows);
  }

  mark({ run, view }) {
    set(this.#inbox, { "aria-current": view === "inbox" && "page" });
    for (const [id, entry] of this.#links) set(entry, { "aria-current": id === run && "page" });
  }

  #setDrawerOpen(open) {
    this.element.querySelector(".menu").ariaExpanded = open;
  }

  #entry(run) {
    const entry = this.#links.get(run.run) ?? h("a", { href: link({ run: run.run }) });
    if (!needsRedraw(entry, run)) return entry;
    const inputs = Object.entries(run.inputs)
      .map((pair) => pair.join("="))
      .join(", ");
    return put(
      entry,
      { "data-state": run.state, title: `${run.run}, started ${dateTime(run.created_at)}` },
      h("i.mark"),
      h("b", run.name || run.run),
      h("time", timeOfDay(run.created_at)),
      h("span.state", stateLabel(run)),
      run.state !== "DAMAGED" && [
        h("span.tally", progress(run.counts).map(count).join("/")),
        progressBar(run.counts),
      ],
      inputs && h("span.inputs", { title: inputs }, inputs),
    );
  }
}

function themeButton() {
  const use = (theme) => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem("piton-theme", theme);
    put(button, `Theme: ${theme}`);
  };
  const next = () =>
    THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  const button = h("button.quiet", { onclick: () => use(next()) });
  use(localStorage.getItem("piton-theme") ?? "auto");
  return button;
}
