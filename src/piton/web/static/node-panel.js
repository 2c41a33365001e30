// One node in full: its status, logs, output, prompt, evidence and diff.
import { get, runPath, throttled } from "./api.js";
import { confirmRerun, openDialog, sendVerb } from "./dialogs.js";
import { codeList, definitions, empty, h, needsRedraw, put, set, tabs } from "./dom.js";
import { FileView } from "./file-view.js";
import { ENDED, asText, bytes, count, duration, elapsed, money, now } from "./format.js";
import { go, link, route } from "./route.js";

const TABS = {
  log: "Log",
  output: "Output",
  prompt: "Definition",
  evidence: "Evidence",
  diff: "Diff",
};
const MAX_LISTED = 200;

export class NodePanel {
  refresh = throttled(() => this.#load());
  #run;
  #detail = null;
  #inside = [];
  #tab = "log";
  // The launch that the user picked. Until then it is the newest.
  #picked = null;
  // A message that was refused, so that it need not be typed again.
  #unsent = "";
  #streams = new Map();
  #head = h("header");
  #facts = h("div.facts");
  #actions = h("div.buttons");
  #tabs = tabs("Parts of the node", TABS, (tab) => this.#open(tab));
  #body = h("div.body", { role: "tabpanel" });

  constructor(run, id) {
    [this.#run, this.id] = [run, id];
    const parts = [this.#head, this.#facts, this.#actions, this.#tabs.element, this.#body];
    this.element = h("section.panel", { "aria-label": `Node ${id}`, tabindex: -1 }, parts);
    this.#drawHead({});
  }

  /** `inside` are the node's items, or the nodes of its inner graph. */
  update(inside) {
    this.#inside = inside;
    this.refresh();
  }

  tick() {
    if (this.#detail?.node.status === "running") this.refresh();
  }

  async #load() {
    try {
      this.#detail = await get(runPath(this.#run, "/detail"), { node: this.id });
    } catch (error) {
      if (error.status && needsRedraw(this.#body, error.message))
        put(this.#body, empty(error.message));
      return;
    }
    const { node } = this.#detail;
    this.#drawHead(node);
    if (needsRedraw(this.#facts, [node, node.status === "running" && now()]))
      put(this.#facts, facts(node));
    if (needsRedraw(this.#actions, node.status)) put(this.#actions, this.#verbs(node));
    this.#open(this.#tab);
  }

  #drawHead({ status, title }) {
    if (!needsRedraw(this.#head, [status, title])) return;
    const close = h(
      "button.quiet",
      { "aria-label": "Close the node", onclick: () => go({ node: null }) },
      "✕",
    );
    const badge = status && h("span.badge", { "data-status": status }, status);
    put(this.#head, h("h2", this.id), badge, close, title && h("p.dim", title));
  }

  #verbs({ id, status, kind }) {
    const button = (words, onclick) => h("button", { onclick }, words);
    const steer = async () => {
      const said = await openDialog(
        `Tell ${id}`,
        h("textarea", { name: "text", required: true, "aria-label": "Message" }, this.#unsent),
        "Send",
      );
      if (!said) return;
      this.#unsent = said.text;
      if (await sendVerb(this.#run, "send", { node: id, ...said })) this.#unsent = "";
    };
    if (status === "running" && kind === "agent") return button("Send a message", steer);
    if (status === "failed" || status === "cancelled") {
      return button("Retry this node", () =>
        confirmRerun(this.#run, "retry", { nodes: [id] }, `Retry ${id}?`),
      );
    }
    return (
      ENDED.has(status) &&
      button("Rewind to here", () =>
        confirmRerun(this.#run, "rewind", { node: id }, `Rewind to ${id}?`),
      )
    );
  }

  #open(tab) {
    this.#tab = tab;
    this.#tabs.mark(tab);
    if (!this.#detail) return;
    const { node, launches, body } = this.#detail;
    const launch =
      launches.find((one) => one.launch === this.#picked) ??
      launches.findLast((one) => one.task !== "merge");
    const streams = ["stdout", "stderr"].filter((name) => launch?.[name].size);
    const prompt = launches.findLast((one) => one.prompt)?.prompt;
    const [from, draw] = {
      log: [
        [launches.length, launch?.launch, streams, node.status, this.#inside],
        () => this.#log(launch, streams),
      ],
      output: [[node.output, node.status], () => this.#output(node)],
      prompt: [[body, prompt], () => this.#definition(body, prompt)],
      evidence: [[node.evidence, node.tree], () => this.#evidence(node)],
      diff: [node.changes, () => this.#changes(node.changes ?? {})],
    }[tab];
    if (needsRedraw(this.#body, [tab, from])) put(this.#body, draw());
    else if (tab === "log")
      for (const name of streams) this.#streams.get(name)?.grow(launch[name].size);
  }

  #file(path, label, options) {
    return new FileView(this.#run, path, label, options).element;
  }

  #log(launch, streams) {
    const { launches } = this.#detail;
    const views = streams.map((name) => [
      name,
      new FileView(this.#run, launch[name].path, name, { tail: true }),
    ]);
    this.#streams = new Map(views);
    if (!launch)
      return this.#inside.length
        ? members(this.#inside)
        : empty("This node has started no process.");
    const picker = h(
      "select",
      { "aria-label": "Launch" },
      launches.map((one) => option(one, one === launch)),
    );
    const onchange = () => {
      this.#picked = Number(picker.value);
      this.#open("log");
    };
    return [
      launches.length > 1 && set(picker, { onchange }),
      views.length
        ? views.map(([, view]) => view.element)
        : empty("This node has printed nothing."),
      this.#inside.length > 0 && members(this.#inside),
    ];
  }

  #output({ output, ref }) {
    if (ref) return this.#file(ref.path, "Output");
    return output == null || output === ""
      ? empty("This node has no output.")
      : h("pre", { tabindex: 0 }, asText(output));
  }

  #definition(body, prompt) {
    if (!body) return empty("This node runs nothing. It only waits for the nodes that it needs.");
    return [
      h("h3", "As written"),
      h("pre", { tabindex: 0 }, body),
      prompt && this.#file(prompt.path, "As sent"),
    ];
  }

  #evidence({ evidence = [], tree }) {
    if (!evidence.length && !tree)
      return empty("This node has no check, produced file or handoff.");
    const fact = ({ kind, name, exit_code, size, sha256, ref }) => [
      h(
        "div.fact",
        { "data-status": exit_code ? "failed" : "passed" },
        h("i.mark"),
        h("code", name),
        h("span.dim", kind === "check" ? `exit ${exit_code}` : `${kind}, ${bytes(size ?? 0)}`),
        sha256 && h("span.dim.digest", `SHA-256 ${sha256}`),
      ),
      ref?.size > 0 &&
        this.#file(ref.path, kind === "check" ? "Its output" : "Its text", {
          tail: kind === "check",
        }),
    ];
    return [evidence.map(fact), tree && h("p.dim", "It checked the git tree ", h("code", tree))];
  }

  #changes({ files = [], outside = [], conflicts = [], unmerged, unchecked, patch }) {
    const listed = (label, paths) =>
      paths.length > 0 && h("p", `${label}: `, codeList(paths.slice(0, MAX_LISTED)));
    if (!files.length && !outside.length)
      return empty(unchecked ?? "This node changed no file, or it has no writes to check.");
    return [
      listed("Changed", files),
      listed("Outside its scope", outside),
      listed("In conflict", conflicts),
      unmerged && listed("Not merged, but kept at", [unmerged]),
      patch && this.#file(patch.path, "Patch", { isDiff: true }),
    ];
  }
}

const nodeLink = (id) => h("a", { href: link({ ...route(), node: id }) }, id);

function option({ launch, round, attempt, task, replaced }, selected) {
  const words = [
    `Round ${round}`,
    `attempt ${attempt}`,
    task !== "work" && task,
    replaced && "replaced",
  ];
  return h("option", { value: launch, selected }, words.filter(Boolean).join(", "));
}

/** Links to the nodes inside a map or inner graph. Failed, waiting and running ones come first. */
function members(inside) {
  const rank = ({ status }) => ["running", "waiting", "failed"].indexOf(status);
  const shown = inside.toSorted((a, b) => rank(b) - rank(a)).slice(0, MAX_LISTED);
  return h(
    "div.members",
    shown.map(({ id, status }) =>
      h("div.fact", { "data-status": status }, h("i.mark"), nodeLink(id), h("span.dim", status)),
    ),
    inside.length > shown.length && h("p.dim", `and ${count(inside.length - shown.length)} more`),
  );
}

function facts(node) {
  const all = {
    Kind: node.kind,
    Time: elapsed(node, now()),
    "Time left": node.deadline && node.status === "running" && duration(node.deadline - now()),
    Round: node.round,
    Attempts: node.attempts,
    Exit: node.exit_code,
    Verdict: node.verdict,
    Model: node.model,
    Tokens: node.tokens && count(node.tokens),
    Cost: node.cost_usd && money(node.cost_usd),
    Where: node.whereabouts ?? node.host,
    "Part of": node.parent && nodeLink(node.parent),
    "Because of": node.cause && node.cause !== node.id && nodeLink(node.cause),
  };
  const known = Object.entries(all).filter(([, value]) => value);
  return [definitions("dl", known), node.failure && h("p.failure", node.failure.message)];
}
