// A diff for a reviewer: by file, with what has changed since the last review.
import { parseDiff } from "./diff.js";
import { h, needsRedraw, put } from "./dom.js";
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
  #list = h("div.files");

  constructor(title) {
    this.#title = title;
  }

  /** `since` is the last review, as {by, at, diff}, or null if there was none. */
  show(diff, since = null) {
    if (!needsRedraw(this.element, [diff, since])) return this;
    this.#all = parseDiff(diff);
    this.#since = since && { ...since, ...parseDiff(since.diff) };
    this.#onlySince &&= Boolean(since);
    const enlarge = h("button.quiet.enlarge", "Enlarge", {
      onclick: () => put(enlarge, this.element.classList.toggle("large") ? "Shrink" : "Enlarge"),
    });
    const size = h("span.dim", plural(this.#all.files.length, "file"));
    const header = h("header", h("b", this.#title), size, enlarge);
    put(this.element, header, since && this.#sinceSwitch(), this.#list);
    this.element.classList.remove("large");
    this.element.hidden = !diff && !since?.diff;
    this.#drawFiles();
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
      const open = (isFresh || !this.#since) && file.lines.length <= room;
      if (open) room -= file.lines.length;
      return fileDetails(file, open, isFresh && !this.#onlySince);
    });
    put(
      this.#list,
      drawn,
      notes.map((note) => h("p.warning", note)),
    );
  }
}

function fileDetails({ path, added, removed, lines }, open, isFresh) {
  const summary = h(
    "summary",
    h("code", path),
    isFresh && h("span.badge", { "data-status": "waiting" }, "changed since the review"),
    h("span.counts", h("ins", `+${added}`), " ", h("del", `−${removed}`)),
  );
  const details = h("details", { open, "data-file": path }, summary);
  const fill = () =>
    details.append(
      h(
        "div.lines",
        lines.map((line) => row(path, line)),
      ),
    );
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

/** A line of code names its file, side and number, so that a comment can follow it as a sibling. */
function row(path, { kind, text, side, number }) {
  const place = side && { "data-file": path, "data-side": side, "data-line": number };
  return h(`div.line.${kind}`, place, h("span.number", number), h("span", SIGNS[kind], text));
}
