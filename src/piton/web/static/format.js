// Formats numbers, times and states for display.

export const ENDED = new Set(["passed", "failed", "cancelled", "skipped"]);

export const now = () => Date.now() / 1000;
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const dateTime = (at) =>
  new Date(at * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const day = (at) =>
  new Date(at * 1000).toLocaleDateString(undefined, {
    weekday: "short",
    day: "numeric",
    month: "short",
    year: "numeric",
  });
export const timeOfDay = (at) =>
  new Date(at * 1000).toLocaleTimeString(undefined, { timeStyle: "short" });
export const asText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);
export const money = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

export function duration(seconds) {
  if (seconds < 59.95) return `${Math.max(seconds, 0).toFixed(1)}s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  const two = (number) => String(number % 60).padStart(2, "0");
  return minutes < 60
    ? `${minutes}m${two(whole)}s`
    : `${Math.floor(minutes / 60)}h${two(minutes)}m`;
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 3);
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** What a run has spent. A cost that some agent did not report is unknown, never zero. */
export function spent(run) {
  if (run.cost_known) return money(run.cost_usd);
  return run.cost_usd ? `at least ${money(run.cost_usd)}` : "unknown";
}

/** Piton's own message without the sentences that give a command or a flag, if any others are left. */
export function withoutCommands(text) {
  const sentences = text.split(/(?<=\.)\s+/);
  return sentences.filter((one) => !/`(piton|git) | --(done|redo)\b/.test(one)).join(" ") || text;
}

/** The start of a local day such as "2026-12-22", and of the next, in seconds. */
export function dayBounds(day) {
  const [year, month, date] = day.split("-").map(Number);
  const start = (offset) => new Date(year, month - 1, date + offset) / 1000;
  return { since: start(0), until: start(1) };
}

export function stateLabel(run) {
  if (run.cancelling) return run.state === "RUNNING" ? "Cancelling" : "Cancelling · no runner";
  const showsReason = run.reason && run.reason !== "node_failed" && run.state !== "NEEDS_APPROVAL";
  const parts = [run.state, showsReason && run.reason, run.only?.length && "partial"];
  const words = [...new Set(parts.filter(Boolean))].join(" · ");
  return words[0] + words.slice(1).toLowerCase().replaceAll("_", " ");
}

/** What a `wait` for a time or for a check is waiting for. `due` is when it next acts. */
export function timerText(due, polls, at = now()) {
  const when = day(due) === day(at) ? timeOfDay(due) : dateTime(due);
  if (!polls) return due > at ? `until ${when}, in ${duration(due - at)}` : `until ${when}`;
  return due > at ? `checks again in ${duration(due - at)}` : "due to check again";
}

/** How a node came to stand as it does, if that was not by its own work. */
export function remark({ by_hand, overruled_by, cached, tolerated }) {
  if (by_hand) return `taken over by ${by_hand}`;
  if (overruled_by != null) return `overruled by ${overruled_by}`;
  if (cached) return "from the cache";
  return tolerated ? "tolerated" : "";
}

/** The time up to which running nodes are timed. It stands still while the run has no runner. */
export const clockOf = (run) => (run?.state === "INTERRUPTED" ? run.updated_at : now());

/** How long a node has run, or "" if it has not started. */
export function elapsed({ status, started_at, ended_at }, at) {
  const end = status === "running" ? at : ended_at;
  return started_at && end ? duration(end - started_at) : "";
}

/** How many of a run's nodes have ended, and how many it has. */
export function progress(counts) {
  const sum = (entries) => entries.reduce((total, [, number]) => total + number, 0);
  const all = Object.entries(counts);
  return [sum(all.filter(([status]) => ENDED.has(status))), sum(all)];
}
