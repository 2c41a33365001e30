// A run's header: its state, what it has spent, and the buttons that apply to it.
import { confirmRerun, openDialog, sendVerb } from "./dialogs.js";
import { h, needsRedraw, put } from "./dom.js";
import { ENDED, count, duration, money, now, progress, spent, stateLabel } from "./format.js";

const ORDER = [...ENDED, "waiting", "running", "ready", "pending"];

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
    if (needsRedraw(this.#title, run.name))
      put(this.#title, h("h1", run.name), this.#state, h("code", run.run));
    const state = stateLabel(run) + (paused && run.state === "RUNNING" ? " · pausing" : "");
    if (needsRedraw(this.#state, state)) put(this.#state, { "data-state": run.state }, state);
    const detail =
      run.state === "INTERRUPTED" ? "It has no runner. Resume starts one." : run.detail;
    if (needsRedraw(this.#words, [run.goal, detail, run.state])) {
      const explained = detail && run.state !== "NEEDS_APPROVAL";
      put(
        this.#words,
        run.goal && h("p.dim", run.goal),
        explained && h("p.detail", { "data-state": run.state }, detail),
      );
    }
    put(this.#figures, figures(run));
    const stuck = run.state === "NEEDS_APPROVAL" || NEEDS_AN_ANSWER.has(run.reason);
    const available = {
      Pause: !ended && !paused && live,
      Resume: !ended && (paused || (!live && !stuck)),
      Step: !ended && paused,
      "Raise limits": run.reason === "budget",
      Resolve: Boolean(run.in_doubt),
      Retry: Boolean(run.counts.failed || run.counts.cancelled),
      Cancel: !ended,
    };
    this.#run = run;
    if (needsRedraw(this.#verbs, available)) {
      const names = Object.keys(available).filter((name) => available[name]);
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
  Pause: ({ run }) => sendVerb(run, "pause"),
  Resume: ({ run }) => sendVerb(run, "resume"),
  Step: ({ run }) => sendVerb(run, "step"),
  Retry: ({ run }) => confirmRerun(run, "retry", {}, "Retry what failed?"),
  async Resolve({ run, in_doubt: node }) {
    const choices = h(
      "select",
      { name: "done", required: true, "aria-label": "What happened" },
      h("option", { value: "" }, "Choose"),
      h("option", { value: "yes" }, "It happened: go on from there"),
      h("option", { value: "no" }, "It did not: run it again"),
    );
    const words = h("p", "It must not run twice, and it may have had its effect before it ended.");
    const said = await openDialog(`Did ${node} happen?`, [words, choices], "Resolve");
    if (said) await sendVerb(run, "resolve", { node, done: said.done === "yes" });
  },
  async Cancel({ run }) {
    const why = h("input", {
      name: "reason",
      placeholder: "Reason (optional)",
      "aria-label": "Reason",
    });
    const said = await openDialog(
      "Cancel this run?",
      [h("p", "Its nodes are stopped, and its clean-up runs."), why],
      "Cancel the run",
      true,
    );
    if (said) await sendVerb(run, "cancel", said);
  },
  async "Raise limits"({ run, limits }) {
    const field = ([name, value]) =>
      h(
        "label",
        name === "time" ? "time, in seconds" : name,
        h("input", { name, value, type: "number", step: "any", min: 0, required: true }),
      );
    const said = await openDialog("Raise the limits", Object.entries(limits).map(field), "Go on");
    const numbers = Object.entries(said ?? {}).map(([name, value]) => [name, Number(value)]);
    if (said) await sendVerb(run, "limit", { limits: Object.fromEntries(numbers) });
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
