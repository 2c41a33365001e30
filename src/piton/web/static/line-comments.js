// A reviewer's comments on lines of a diff. Until they are sent, they are kept for the tab's life.
import { findLine, placeName } from "./diff.js";
import { h, put, set } from "./dom.js";

const drafts = new Map();

/** The unsent comments for one node's request. A card that replaces another gets the same ones. */
export function commentsOn(run, node) {
  const key = `piton-comments ${JSON.stringify([run, node])}`;
  if (!drafts.has(key)) drafts.set(key, new LineComments(key));
  return drafts.get(key);
}

/** The arguments of `revise`, from what was typed and from comments such as those of `Comment`. */
export function revision(typed, comments) {
  const lines = comments
    .filter(({ lost }) => !lost)
    .map(({ line, text }) => ({
      file: line.path,
      line: line.number,
      text,
      removed: line.side === "old",
    }));
  // A number would now point at the wrong line, so the line is quoted.
  const quoted = comments
    .filter(({ lost }) => lost)
    .map(({ line, text }) => `${line.path}, where a line read "${line.text.trim()}": ${text}`);
  return { comment: [typed, ...quoted].filter(Boolean).join("\n"), lines };
}

class LineComments {
  #key;
  #all = [];

  constructor(key) {
    this.#key = key;
    for (const { line, text } of JSON.parse(sessionStorage.getItem(key)) ?? [])
      this.#add(line, text);
  }

  get elements() {
    return this.#all.map((comment) => comment.element);
  }

  get count() {
    return this.#written.length;
  }

  isIn(path) {
    return this.#all.some(({ line }) => line.path === path);
  }

  at(path, { side, number }) {
    return this.#all.find(
      ({ line, lost }) =>
        !lost && line.path === path && line.side === side && line.number === number,
    );
  }

  /** Opens the comment on a line below that line's element. */
  write(path, line, row) {
    const comment = this.at(path, line) ?? this.#add({ path, ...line }, "");
    row.after(comment.element);
    comment.focus();
  }

  /** Moves each comment to where its line is in a newer diff. */
  follow(files) {
    for (const comment of this.#all) comment.moveTo(findLine(files, comment.line));
  }

  revision(typed) {
    return revision(typed, this.#written);
  }

  clear() {
    for (const comment of this.#all) this.#remove(comment);
  }

  get #written() {
    return this.#all.filter(({ text }) => text.trim());
  }

  #add(line, text) {
    const comment = new Comment(
      line,
      text,
      () => this.#save(),
      () => this.#remove(comment),
    );
    this.#all.push(comment);
    return comment;
  }

  #remove(comment) {
    comment.element.remove();
    this.#all = this.#all.filter((one) => one !== comment);
    this.#save();
  }

  #save() {
    const saved = this.#written.map(({ line, text }) => ({ line, text }));
    sessionStorage.setItem(this.#key, JSON.stringify(saved));
  }
}

class Comment {
  /** {path, side, number, text}, as `parseDiff` gives a line. */
  line;
  /** The diff no longer has that line. */
  lost = false;
  #input = h("textarea", { placeholder: "What should change here" });
  #place = h("span.dim");

  constructor(line, text, onInput, onRemove) {
    [this.line, this.#input.value] = [line, text];
    const remove = h("button.quiet", { onclick: onRemove }, "Remove");
    this.element = h("div.comment", { oninput: onInput }, this.#place, remove, this.#input);
    this.moveTo(line.number);
  }

  get text() {
    return this.#input.value;
  }

  focus() {
    this.#input.focus();
    this.#input.scrollIntoView({ block: "nearest" });
  }

  moveTo(number) {
    this.lost = number === null;
    this.line = { ...this.line, number: number ?? this.line.number };
    const name = placeName(this.line);
    put(
      this.#place,
      this.lost ? [`${this.line.path} no longer has `, h("code", this.line.text)] : name,
    );
    set(this.#input, { "aria-label": `Your comment on ${name}` });
  }
}
