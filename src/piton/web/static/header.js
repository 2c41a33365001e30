// The head of a run: how it stands, what it has spent, and the verbs that fit.
import { changed, h, put } from "./dom.js";
import { count, duration, money, now, progress, spent, standing } from "./format.js";
import { ask, decide, rework } from "./notices.js";

const ORDER = [
  "passed",
  "failed",
  "cancelled",
  "skipped",
  "waiting",
  "running",
  "ready",
  "pending",
];

// Only an answer moves a run that is parked for one of these.
const NEEDS_AN_ANSWER = new Set(["question", "verdict", "conflict", "budget"]);

export function progressBar(counts) {
  const present = ORDER.filter((status) => counts[status]);
  const label = present.map((status) => `${count(counts[status])} ${status}`).join(", ");
  const parts = present.map((status) =>
    h("span", { "data-status": status, style: { flexGrow: counts[status] } }),
  );
  return h("div.progress", { role: "img", "aria-label": label, title: label }, parts);
}

export class Header {
  #run;
  #title = h("div.title");
  #verbs = h("div.buttons");
  #words = h("div.words");
  #figures = h("div.figures");
  #state = h("span.badge", { role: "status" });
  element = h("header.head", this.#title, this.#verbs, this.#words, this.#figures);

  show({ run, live, paused }) {
    const ended = run.state === "COMPLETE" || run.state === "FAILED";
    if (changed(this.#title, run.name))
      put(this.#title, h("h1", run.name), this.#state, h("code", run.run));
    const state = standing(run) + (paused && run.state === "RUNNING" ? " · pausing" : "");
    if (changed(this.#state, state)) put(this.#state, { "data-state": run.state }, state);
    const detail =
      run.state === "INTERRUPTED" ? "It has no runner. Resume starts one." : run.detail;
    if (changed(this.#words, [run.goal, detail, run.state])) {
      const explained = detail && run.state !== "NEEDS_APPROVAL";
      put(
        this.#words,
        run.goal && h("p.dim", run.goal),
        explained && h("p.detail", { "data-state": run.state }, detail),
      );
    }
    put(this.#figures, figures(run));
    const stuck = run.state === "NEEDS_APPROVAL" || NEEDS_AN_ANSWER.has(run.reason);
    const fitting = {
      Pause: !ended && !paused && live,
      Resume: !ended && (paused || (!live && !stuck)),
      Step: !ended && paused,
      "Raise limits": run.reason === "budget",
      Resolve: Boolean(run.in_doubt),
      Retry: Boolean(run.counts.failed || run.counts.cancelled),
      Cancel: !ended,
    };
    this.#run = run;
    if (changed(this.#verbs, fitting)) {
      const names = Object.keys(fitting).filter((name) => fitting[name]);
      put(
        this.#verbs,
        names.map((name) =>
          h("button", { "data-verb": name, onclick: () => VERBS[name](this.#run) }, name),
        ),
      );
    }
  }

  press(name) {
    this.#verbs.querySelector(`[data-verb="${name}"]`)?.click();
  }
}

const VERBS = {
  Pause: ({ run }) => decide(run, "pause"),
  Resume: ({ run }) => decide(run, "resume"),
  Step: ({ run }) => decide(run, "step"),
  Retry: ({ run }) => rework(run, "retry", {}, "Retry what failed?"),
  async Resolve({ run, in_doubt: node }) {
    const choices = h(
      "select",
      { name: "done", required: true, "aria-label": "What happened" },
      h("option", { value: "" }, "Choose"),
      h("option", { value: "yes" }, "It happened: go on from there"),
      h("option", { value: "no" }, "It did not: run it again"),
    );
    const words = h("p", "It must not run twice, and it may have had its effect before it ended.");
    const said = await ask(`Did ${node} happen?`, [words, choices], "Resolve");
    if (said) await decide(run, "resolve", { node, done: said.done === "yes" });
  },
  async Cancel({ run }) {
    const why = h("input", {
      name: "reason",
      placeholder: "Reason (optional)",
      "aria-label": "Reason",
    });
    const said = await ask(
      "Cancel this run?",
      [h("p", "Its nodes are stopped, and its clean-up runs."), why],
      "Cancel the run",
      true,
    );
    if (said) await decide(run, "cancel", said);
  },
  async "Raise limits"({ run, limits }) {
    const field = ([name, value]) =>
      h(
        "label",
        name === "time" ? "time, in seconds" : name,
        h("input", { name, value, type: "number", step: "any", min: 0, required: true }),
      );
    const said = await ask("Raise the limits", Object.entries(limits).map(field), "Go on");
    const numbers = Object.entries(said ?? {}).map(([name, value]) => [name, Number(value)]);
    if (said) await decide(run, "limit", { limits: Object.fromEntries(numbers) });
  },
};

function figures(run) {
  const [ended, all] = progress(run.counts);
  const seconds =
    run.seconds +
    (run.state === "RUNNING" && run.counts.running ? Math.max(now() - run.updated_at, 0) : 0);
  const of = (limit, form) => (limit == null ? "" : ` of ${form(limit)}`);
  const figure = (value, words) => h("span", h("b", value), words);
  return [
    progressBar(run.counts),
    figure(count(ended), ` of ${count(all)} nodes`),
    figure(duration(seconds), `${of(run.limits.time, duration)} of work`),
    (run.cost_usd > 0 || !run.cost_known || run.limits.cost_usd != null) &&
      figure(spent(run), run.cost_known ? of(run.limits.cost_usd, money) || " spent" : " cost"),
    run.tokens > 0 && figure(count(run.tokens), `${of(run.limits.tokens, count)} tokens`),
    run.revision > 1 && h("span", "revision ", h("b", run.revision)),
  ];
}
