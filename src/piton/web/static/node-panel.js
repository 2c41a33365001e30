// One node in full: its status, logs, output, prompt, evidence and diff.
import { get, runPath, throttled } from "./api.js";
import { Candidates } from "./candidates.js";
import { confirmRerun, openDialog, sendVerb } from "./dialogs.js";
import { codeList, definitions, empty, h, needsRedraw, put, set, tabs } from "./dom.js";
import { FileView } from "./file-view.js";
import {
  ENDED,
  asText,
  bytes,
  clockOf,
  count,
  dateTime,
  duration,
  elapsed,
  money,
  withoutCommands,
} from "./format.js";
import { go, link, linkToNode } from "./route.js";
import { retry } from "./run-actions.js";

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
  #summary = null;
  // The instance, by its take, and the launch that the user picked. Until then they are the newest.
  #take = null;
  #launch = null;
  // A message that was refused, so that it need not be typed again.
  #unsent = "";
  #streams = new Map();
  #candidates;
  #head = h("header");
  #facts = h("div.facts");
  #actions = h("div.buttons");
  #tabs = tabs("Parts of the node", TABS, (tab) => this.#open(tab));
  #body = h("div.body", { role: "tabpanel" });

  constructor(run, id) {
    [this.#run, this.id] = [run, id];
    this.#candidates = new Candidates(run);
    const parts = [this.#head, this.#facts, this.#actions, this.#tabs.element, this.#body];
    this.element = h("section.panel", { "aria-label": `Node ${id}`, tabindex: -1 }, parts);
    this.#drawHead({});
  }

  /** `inside` are the node's items and repairs, or the nodes of its inner graph. */
  update(inside, summary) {
    [this.#inside, this.#summary] = [inside, summary];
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
    this.#draw();
  }

  /** The node in the round that is picked. */
  get #node() {
    return this.#detail.earlier.find((one) => one.take === this.#take) ?? this.#detail.node;
  }

  #draw() {
    const [node, { earlier, item, removed, early_signal: signal }] = [this.#node, this.#detail];
    const counts = node === this.#detail.node && !removed;
    const rounds = [...earlier, this.#detail.node];
    // An instance that was replaced while it ran has no end.
    const at = counts ? clockOf(this.#summary) : null;
    this.#drawHead(node, rounds);
    if (needsRedraw(this.#facts, [node, rounds.length, signal, node.status === "running" && at]))
      put(
        this.#facts,
        facts(node, rounds, at),
        notes(node, signal).map((note) => h("p.note", note)),
        item && h("pre.item", { "aria-label": "Item" }, item),
        !counts &&
          h(
            "p.dim",
            removed
              ? "This node is no longer part of the run."
              : "A later round has replaced this one.",
          ),
      );
    if (needsRedraw(this.#actions, [node.status, node.by_hand, counts]))
      put(this.#actions, counts && this.#verbs(node));
    this.#open(this.#tab);
  }

  #drawHead({ status, title, take }, rounds = []) {
    const names = rounds.map((one) => roundName(one, rounds));
    if (!needsRedraw(this.#head, [status, title, take, names])) return;
    const options = rounds.map((one, index) =>
      h("option", { selected: one.take === take }, names[index]),
    );
    const onchange = ({ target }) => {
      const isLatest = target.selectedIndex === rounds.length - 1;
      [this.#take, this.#launch] = [isLatest ? null : rounds[target.selectedIndex].take, null];
      this.#draw();
      this.#head.querySelector("select").focus();
    };
    const picker = rounds.length > 1 && h("select", { "aria-label": "Round", onchange }, options);
    const close = h(
      "button.quiet",
      { "aria-label": "Close the node", onclick: () => go({ node: null }) },
      "✕",
    );
    const badge = status && h("span.badge", { "data-status": status }, status);
    put(this.#head, h("h2", this.id), badge, picker, close, title && h("p.dim", title));
  }

  #verbs({ id, status, kind, by_hand }) {
    const button = (words, onclick) => h("button", { onclick }, words);
    const steer = async () => {
      const said = await openDialog(
        `Tell ${id}`,
        h("textarea", { name: "text", required: true, "aria-label": "Message" }, this.#unsent),
        "Send",
      );
      if (!said) return;
      this.#unsent = said.text;
      // With an empty digest, the message is refused if the agent has since asked a question.
      if (await sendVerb(this.#run, "send", { node: id, digest: "", ...said }, withoutCommands))
        this.#unsent = "";
    };
    const signal = async () => {
      const value = h("input", {
        name: "text",
        placeholder: "Value (optional)",
        "aria-label": "Value",
      });
      const words = h(
        "p",
        "The signal is kept until the run reaches this node, which then does not wait.",
      );
      const said = await openDialog(`Signal ${id} now?`, [words, value], "Send");
      if (said) await sendVerb(this.#run, "send", { node: id, ...said }, withoutCommands);
    };
    if (this.#detail.takes_signal && status !== "waiting") return button("Signal it now", signal);
    if (status === "running" && kind === "agent")
      return !by_hand && !this.#detail.comparison && button("Send a message", steer);
    if (status === "failed" || status === "cancelled") {
      return button("Retry this node", () => retry(this.#run, id));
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
    const [node, { body }] = [this.#node, this.#detail];
    // While a person is to pick, the question's card shows the candidates.
    const comparison = node === this.#detail.node && !node.request && this.#detail.comparison;
    if (comparison) this.#candidates.show(comparison);
    const launches = this.#detail.launches.filter((one) => node.launches?.includes(one.launch));
    const launch =
      launches.find((one) => one.launch === this.#launch) ??
      launches.findLast((one) => one.task !== "merge");
    const streams = ["stdout", "stderr"].filter((name) => launch?.[name].size);
    const prompt = launch?.prompt ?? launches.findLast((one) => one.prompt)?.prompt;
    const [from, draw] = {
      log: [
        [launches.length, launch?.launch, streams, this.#inside, Boolean(comparison)],
        () => [comparison && this.#candidates.element, this.#log(launches, launch, streams)],
      ],
      output: [[node.output, node.status], () => this.#output(node)],
      prompt: [[body, prompt], () => this.#definition(body, prompt)],
      evidence: [[node.evidence, node.tree], () => this.#evidence(node)],
      diff: [node.changes, () => this.#changes(node.changes ?? {})],
    }[tab];
    if (needsRedraw(this.#body, [tab, node.take, from])) put(this.#body, draw());
    else if (tab === "log")
      for (const name of streams) this.#streams.get(name)?.grow(launch[name].size);
  }

  #file(path, label, options) {
    return new FileView(this.#run, path, label, options).element;
  }

  #log(launches, launch, streams) {
    const views = streams.map((name) => [
      name,
      new FileView(this.#run, launch[name].path, name, { tail: true }),
    ]);
    this.#streams = new Map(views);
    const listed = this.#inside.filter(({ role }) => role !== "candidate");
    if (!launch)
      return this.#inside.length || this.#detail.comparison
        ? members(listed)
        : empty("This node has started no process.");
    const picker = h(
      "select",
      { "aria-label": "Attempt" },
      launches.map((one) => option(one, one === launch)),
    );
    const onchange = () => {
      this.#launch = Number(picker.value);
      this.#open("log");
    };
    return [
      launches.length > 1 && set(picker, { onchange }),
      views.length
        ? views.map(([, view]) => view.element)
        : empty("This node has printed nothing."),
      listed.length > 0 && members(listed),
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

const nodeLink = (id) => h("a", { href: linkToNode(id) }, id);

function option({ launch, attempt, task }, selected) {
  return h(
    "option",
    { value: launch, selected },
    `Attempt ${attempt}`,
    task !== "work" && `, ${task}`,
  );
}

/** A retry or a repair runs a node again within one round, so those are numbered too. */
function roundName(node, rounds) {
  const same = rounds.filter((one) => one.round === node.round);
  const again = same.length > 1 ? `, run ${same.indexOf(node) + 1}` : "";
  return `Round ${node.round ?? 1}${again}: ${verdictOf(node) ?? node.status}`;
}

/** Links to the nodes inside a map or inner graph. Failed, waiting and running ones come first. */
function members(inside) {
  const rank = ({ status }) => ["running", "waiting", "failed"].indexOf(status);
  const shown = inside.toSorted((a, b) => rank(b) - rank(a)).slice(0, MAX_LISTED);
  return h(
    "div.members",
    shown.map(({ id, status, item, removed }) =>
      h(
        "div.fact",
        { "data-status": status },
        h("i.mark"),
        nodeLink(id),
        h("span.dim", status, removed && ", in an earlier round"),
        item && h("code", item),
      ),
    ),
    inside.length > shown.length && h("p.dim", `and ${count(inside.length - shown.length)} more`),
  );
}

const verdictOf = (node) => (node.overruled_by == null ? node.verdict : "overruled");

/** Sentences on what a node waits for, or on how it came to stand as it does. */
function notes({ request, deadline, by_hand, overruled_by, cached, tolerated, cause }, signal) {
  const isTimer = request?.reason === "time";
  return [
    isTimer && !request.text && `It waits until ${dateTime(request.deadline)}.`,
    isTimer &&
      request.text && [
        "It waits for its check to pass. The last try: ",
        h("code", request.text),
        deadline && `. It gives up at ${dateTime(deadline)}.`,
      ],
    signal != null && [
      "Its signal came early, and is kept",
      signal ? [": ", h("code", signal)] : ".",
    ],
    by_hand && `${by_hand} has taken it over, and is doing its work by hand.`,
    overruled_by != null && `The gate did not accept the work. ${overruled_by} overruled it.`,
    cached && [
      "It did not run. Its result is from the cache, made by ",
      h("a", { href: link({ run: cached }) }, cached),
      ".",
    ],
    tolerated && "Its failure is tolerated, and does not fail the run.",
    cause === "--only" && "This partial run leaves it out.",
  ].filter(Boolean);
}

function facts(node, rounds, at) {
  const total = rounds.reduce((sum, one) => sum + (one.cost_usd ?? 0), 0);
  const all = {
    Kind: node.kind,
    Time: elapsed(node, at),
    "Time left": node.deadline && at && node.status === "running" && duration(node.deadline - at),
    Round: node.round,
    Attempts: node.attempts,
    Exit: node.exit_code,
    Verdict: verdictOf(node),
    Winner: node.winner && nodeLink(node.winner),
    Score: node.score?.toString(),
    Model: node.model,
    Tokens: node.tokens && count(node.tokens),
    Cost: node.cost_usd && money(node.cost_usd),
    "All rounds": rounds.length > 1 && total && money(total),
    Where: node.whereabouts ?? node.host,
    "Part of": node.parent && nodeLink(node.parent),
    "Because of": node.cause && ![node.id, "--only"].includes(node.cause) && nodeLink(node.cause),
  };
  const known = Object.entries(all).filter(([, value]) => value);
  // A waiting node's card says what went wrong.
  const failed = node.failure && !node.request;
  return [definitions("dl", known), failed && h("p.failure", node.failure.message)];
}
