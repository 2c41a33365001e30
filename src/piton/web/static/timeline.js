// When each node ran or waited, with the critical path.
import { h, needsRedraw, put, syncChildren } from "./dom.js";
import { count, duration } from "./format.js";
import { timeScale } from "./time-scale.js";

const MAX_ROWS = 2000;
const PHASES = {
  work: "of work",
  answer: "waiting for answers",
  timer: "in wait nodes",
  queue: "queued",
  backoff: "in backoff",
  stopped: "paused, blocked or failed",
  downtime: "with no runner",
};
const TICKS = [0, 0.25, 0.5, 0.75, 1];

export class TimelineView {
  #onSelect;
  #spans = [];
  #now = 0;
  #rows = new Map();
  #only = h("input", { type: "checkbox", onchange: () => this.paint(this.#now) });
  #summary = h("p");
  #axis = h("div.track");
  #lanes = h("div.lanes");

  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.element = h(
      "div.timeline",
      h("div.legend", this.#summary, h("label", this.#only, "Critical path only")),
      h("div.lane.axis", h("span"), this.#axis, h("span")),
      this.#lanes,
    );
  }

  show(spans, now) {
    this.#spans = spans;
    this.paint(now);
  }

  paint(now) {
    this.#now = now;
    const spans = this.#spans.map((span) => ({
      ...span,
      end: span.end ?? Math.max(now, span.start),
    }));
    if (!spans.length) return put(this.#summary, "Nothing has started yet.");
    const scale = timeScale(spans);
    const all = [...Map.groupBy(spans, (span) => span.node)];
    const lanes = this.#only.checked ? all.filter(([, own]) => isCritical(own)) : all;
    const shown = longestLanes(lanes);
    put(
      this.#summary,
      summary(spans),
      shown.length < lanes.length &&
        ` Of ${count(lanes.length)} nodes, the ${count(MAX_ROWS)} longest are shown.`,
    );
    put(
      this.#axis,
      scale.gaps.map(([start, end]) =>
        h("span.gap", {
          style: scale.place(start, end),
          title: `Nothing ran for ${duration(end - start)}`,
        }),
      ),
      TICKS.map((share) =>
        h("span.tick", { style: { left: `${share * 100}%` } }, duration(scale.timeAt(share))),
      ),
    );
    syncChildren(
      this.#lanes,
      shown.map(([node, own]) => this.#row(node, own, scale)),
    );
  }

  #row(node, spans, scale) {
    if (!this.#rows.has(node)) {
      const name = h("button.name", { title: node, onclick: () => this.#onSelect(node) }, node);
      this.#rows.set(
        node,
        h("div.lane", { "data-node": node }, name, h("div.track"), h("span.total")),
      );
    }
    const row = this.#rows.get(node);
    const bars = spans.map((span) => ({
      class: span.critical ? "bar critical" : "bar",
      "data-phase": span.phase,
      "data-status": statusOf(span),
      title: titleOf(span),
      style: scale.place(span.start, span.end),
    }));
    if (needsRedraw(row, bars)) {
      row.classList.toggle("critical", isCritical(spans));
      put(
        row.children[1],
        bars.map((bar) => h("span", bar)),
      );
      // A node's time is its work, or for one that only waits, such as an approval, that wait.
      const work = spans.filter((span) => !span.waiting);
      put(row.children[2], duration(total(work.length ? work : spans)));
    }
    return row;
  }
}

const total = (spans) => spans.reduce((sum, span) => sum + span.end - span.start, 0);
const isCritical = (spans) => spans.some((span) => span.critical);

function statusOf({ outcome, waiting }) {
  if (waiting) return outcome === "failed" ? "failed" : "waiting";
  return (
    { passed: "passed", failed: "failed", blocked: "waiting" }[outcome] ??
    (outcome ? "cancelled" : "running")
  );
}

function titleOf(span) {
  const what = {
    work: `${span.what}, attempt ${span.attempt}: ${span.outcome ?? "not ended"}`,
    answer: `waiting for ${span.what}: ${span.outcome ?? "not answered"}`,
  }[span.phase];
  const round = span.round > 1 ? `, round ${span.round}` : "";
  return `${what ?? PHASES[span.phase]}, ${duration(span.end - span.start)}${round}`;
}

/** How long the critical path spent in each phase, and then the key to any other colour in use. */
function summary(spans) {
  const byPhase = Map.groupBy(spans, (span) => span.phase);
  const [critical, others] = [[], []];
  for (const [phase, words] of Object.entries(PHASES).filter(([phase]) => byPhase.has(phase))) {
    const key = h("span.bar", {
      "data-status": phase === "work" ? "passed" : "waiting",
      "data-phase": phase,
    });
    const onPath = byPhase.get(phase).filter((span) => span.critical);
    key.classList.toggle("critical", onPath.length > 0);
    const time = duration(total(onPath.length ? onPath : byPhase.get(phase)));
    (onPath.length ? critical : others).push(h("span", key, `${time} ${words}`));
  }
  return [h("b", "Critical path"), critical, others.length > 0 && h("b", "Off the path"), others];
}

function longestLanes(lanes) {
  if (lanes.length <= MAX_ROWS) return lanes;
  const weight = ([, spans]) => total(spans) + (isCritical(spans) ? 1e9 : 0);
  const kept = new Set(lanes.toSorted((a, b) => weight(b) - weight(a)).slice(0, MAX_ROWS));
  return lanes.filter((lane) => kept.has(lane));
}
