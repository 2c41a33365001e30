// A run's header: its state, what it has spent, and the buttons that apply to it.
import { codeList, h, needsRedraw, put } from "./dom.js";
import { ENDED, count, duration, money, now, progress, spent, stateLabel } from "./format.js";
import { ACTIONS } from "./run-actions.js";

const ORDER = [...ENDED, "waiting", "running", "ready", "pending"];

// Only an answer moves a run that is parked for one of these.
const NEEDS_AN_ANSWER = new Set(["question", "verdict", "signal", "conflict", "budget"]);

// A candidate that lost is no failure of the run. If all of them fail, so does their node.
const isRetryable = ({ status, role }) =>
  ["failed", "cancelled"].includes(status) && role !== "candidate";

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

  #actions;

  /** `onRevise` is called when the user wants to send a complete run's work back. */
  constructor(onRevise) {
    this.#actions = { ...ACTIONS, Revise: onRevise };
  }

  /** `received` is when the picture was read. */
  show({ run, live, paused, seconds, nodes, revisable, out_of_retries: capped }, received) {
    const ended = run.state === "COMPLETE" || run.state === "FAILED";
    if (needsRedraw(this.#title, run.name))
      put(this.#title, h("h1", run.name), this.#state, h("code", run.run));
    const state =
      stateLabel(run) + (paused && run.state === "RUNNING" && !run.cancelling ? " · pausing" : "");
    if (needsRedraw(this.#state, state)) put(this.#state, { "data-state": run.state }, state);
    const detail =
      run.state === "INTERRUPTED" ? "It has no runner. Resume starts one." : run.detail;
    const cap =
      capped.length > 0 &&
      `The limit on retries (${run.limits.retries}) is reached. Retry offers to raise it.`;
    if (needsRedraw(this.#words, [run.goal, detail, cap, run.state])) {
      const explained = detail && run.state !== "NEEDS_APPROVAL";
      put(
        this.#words,
        run.goal && h("p.dim", run.goal),
        explained && h("p.detail", { "data-state": run.state }, detail),
        cap && h("p.dim", cap),
        run.only.length > 0 &&
          h("p.dim", "A partial run: only ", codeList(run.only), "and what that needs."),
      );
    }
    const working = live && run.state === "RUNNING" && run.counts.running;
    put(this.#figures, figures(run, seconds + (working ? now() - received : 0)));
    const steerable = !ended && !run.cancelling;
    const stuck = run.state === "NEEDS_APPROVAL" || NEEDS_AN_ANSWER.has(run.reason);
    const available = {
      Pause: steerable && !paused && live,
      Resume: !ended && ((paused && steerable) || (!live && !stuck)),
      Step: steerable && paused,
      "Raise limits": run.reason === "budget",
      Resolve: Boolean(run.in_doubt),
      Retry: !run.cancelling && nodes.some(isRetryable),
      Revise: revisable,
      Cancel: steerable,
    };
    this.#run = run;
    if (needsRedraw(this.#verbs, available)) {
      const names = Object.keys(available).filter((name) => available[name]);
      put(
        this.#verbs,
        names.map((name) =>
          h("button", { "data-verb": name, onclick: () => this.#actions[name](this.#run) }, name),
        ),
      );
    }
  }

  press(name) {
    this.#verbs.querySelector(`[data-verb="${name}"]`)?.click();
  }
}

function figures(run, seconds) {
  const [ended, all] = progress(run.counts);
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
