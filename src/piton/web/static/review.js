// A diff for a reviewer: by file, with what has changed since the last review.
import { parseDiff, placeName } from "./diff.js";
import { enlargeButton, h, needsRedraw, put } from "./dom.js";
import { dateTime, plural } from "./format.js";

// Files are shown unfolded until they add up to this many lines.
const OPEN_LINES = 400;
const SIGNS = { added: "+", removed: "-", context: " " };

export class ReviewDiff {
  element = h("section.review");
  #title;
  #all = null;
  #since = null;
  #onlySince = false;
  #list = h("div.files", { onkeydown: moveAlongLines });
  #enlarge = enlargeButton(this.element);
  #comments;

  /** With `comments`, a LineComments, the number of each line is a button that adds one. */
  constructor(title, comments = null) {
    [this.#title, this.#comments] = [title, comments];
  }

  /** `since` is the last review, as {by, at, diff}, or null if there was none. */
  show(diff, since = null) {
    if (!needsRedraw(this.element, [diff, since])) return this;
    this.#all = parseDiff(diff);
    this.#since = since && { ...since, ...parseDiff(since.diff) };
    if (since) this.#since.files = this.#since.files.map(withoutOldNumbers);
    this.#onlySince &&= Boolean(since);
    const focused = document.activeElement;
    this.#comments?.follow([...this.#all.files, ...(this.#since?.files ?? [])]);
    const size = h("span.dim", plural(this.#all.files.length, "file"));
    const header = h("header", h("b", this.#title), size, this.#enlarge);
    const hint = this.#comments && diff && h("p.dim", "Press a line's number to comment on it.");
    put(this.element, header, since && this.#sinceSwitch(), hint, this.#list);
    this.element.hidden = !diff && !since?.diff && !this.#comments?.count;
    this.#drawFiles();
    if (this.element.contains(focused)) focused.focus({ preventScroll: true });
    return this;
  }

  #sinceSwitch() {
    const { by, at, files } = this.#since;
    const review = `the last review (${by}, ${dateTime(at)})`;
    if (!files.length) return h("p.dim", `No file has changed since ${review}.`);
    const onchange = ({ target }) => {
      this.#onlySince = target.checked;
      this.#drawFiles();
    };
    const box = h("input", { type: "checkbox", checked: this.#onlySince, onchange });
    return h("label", box, `Only what changed since ${review}`);
  }

  #drawFiles() {
    const { files, notes } = this.#onlySince ? this.#since : this.#all;
    const fresh = new Set(this.#since?.files.map((file) => file.path));
    let room = OPEN_LINES;
    const drawn = files.map((file) => {
      const isFresh = fresh.has(file.path);
      const fits = (isFresh || !fresh.size) && file.lines.length <= room;
      const open = fits || Boolean(this.#comments?.isIn(file.path));
      if (open) room -= file.lines.length;
      return fileDetails(file, open, isFresh && !this.#onlySince, this.#comments);
    });
    put(
      this.#list,
      drawn,
      notes.map((note) => h("p.warning", note)),
    );
    // A comment whose line is gone, or is not in this view, stays in sight below the files.
    this.#list.append(
      ...(this.#comments?.elements.filter((one) => !this.#list.contains(one)) ?? []),
    );
  }
}

function fileDetails({ path, added, removed, lines }, open, isFresh, comments) {
  const summary = h(
    "summary",
    h("code", path),
    isFresh && h("span.badge", { "data-status": "waiting" }, "changed since the review"),
    h("span.counts", h("ins", `+${added}`), " ", h("del", `−${removed}`)),
  );
  const details = h("details", { open, "data-file": path }, summary);
  const fill = () => {
    details.append(
      h(
        "div.lines",
        lines.map((line) => row(path, line, comments)),
      ),
    );
    details.querySelector("button.number")?.setAttribute("tabindex", 0);
  };
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

/** A line of the diff, and after it the comment on that line. */
function row(path, line, comments) {
  const { kind, text, side, number } = line;
  const place = side && { "data-file": path, "data-side": side, "data-line": number };
  const onclick = () => comments.write(path, line, element);
  const label = side && comments && `Comment on ${placeName({ path, side, number })}`;
  const gutter = label
    ? h("button.number", { "aria-label": label, title: label, tabindex: -1, onclick }, number)
    : h("span.number", number);
  const element = h(`div.line.${kind}`, place, gutter, h("span", SIGNS[kind], text));
  return [element, comments?.at(path, line)?.element];
}

/** Tab stops once in each file, and the arrow keys go from line to line. */
function moveAlongLines(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !event.target.matches("button.number")) return;
  event.preventDefault();
  const numbers = [...event.currentTarget.querySelectorAll("button.number")];
  numbers[numbers.indexOf(event.target) + step]?.focus();
}

/** In the diff since a review, a removed line's number is from a file that the agent cannot see. */
function withoutOldNumbers(file) {
  const lines = file.lines.map((line) => (line.side === "old" ? { ...line, side: null } : line));
  return { ...file, lines };
}
