// Long text: a diff, and a window on a file of any size.
import { AnsiDecoder } from "./ansi.js";
import { download, get, runPath, whenOnline } from "./api.js";
import { notify } from "./dialogs.js";
import { lineKind } from "./diff.js";
import { h, put } from "./dom.js";
import { bytes } from "./format.js";

const WINDOW = 64 << 10;
// No more than this many windows are on the page, however far one reads.
const MAX_WINDOWS = 8;

const diffLines = (text) =>
  text.split(/(?<=\n)/).map((line) => h("span", { class: lineKind(line) }, line));
const styled = (pieces) =>
  pieces.map(([text, name]) => (name ? h("span", { class: name }, text) : text));

export const diff = (text) => h("pre.diff", { tabindex: 0 }, diffLines(text));

export class FileView {
  #run;
  #path;
  #isDiff;
  #parts = [];
  #size = 0;
  // Whether the reader is at the end of what is shown, and is to be kept there.
  #atEnd = false;
  // Whether the last part reached the end of the file when it was read.
  #tailing = false;
  #followQueued = false;
  // Decodes a log's colours. It has read up to the end of the last part.
  #decoder = null;
  #isLog;
  #queue = Promise.resolve();
  #place = h("span.dim");
  #text;
  #buttons;

  /** With `tail` it is a log: it shows colours, opens at its end, and follows what is added. */
  constructor(run, path, label, { tail = false, isDiff = false } = {}) {
    [this.#run, this.#path, this.#isDiff] = [run, path, isDiff];
    this.#isLog = tail;
    this.#text = h(isDiff ? "pre.diff" : "pre", { tabindex: 0, "aria-label": label });
    const button = (words, work) =>
      h("button.quiet", { hidden: true, onclick: () => this.#enqueue(work) }, words);
    this.#buttons = [
      button("Start", () => this.#jump(0)),
      button("Earlier", () => this.#earlier()),
      button("Later", () => this.#later()),
      button("End", () => this.#jump(-WINDOW)),
    ];
    const name = `${run}-${path.replaceAll("/", "-")}`;
    const save = button("Save", () => download(name, runPath(run, "/file"), { path }));
    save.hidden = false;
    this.element = h(
      "div.file",
      h("header", h("h3", label), this.#place, this.#buttons, save),
      this.#text,
    );
    this.#text.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#text;
      this.#atEnd = scrollHeight - scrollTop - clientHeight < 40;
      if (this.#atEnd) this.#follow();
    });
    new ResizeObserver(() => this.#atEnd && this.#scrollToEnd()).observe(this.#text);
    this.#enqueue(() => this.#jump(tail ? -WINDOW : 0));
  }

  /** The file has this size now. */
  grow(size) {
    this.#size = Math.max(this.#size, size);
    this.#follow();
  }

  /** Shows what is new, if the reader is at the end of the log. */
  #follow() {
    if (this.#followQueued) return;
    this.#followQueued = true;
    this.#enqueue(async () => {
      this.#followQueued = false;
      const behind = this.#size - this.#parts.at(-1).end;
      if (!this.#tailing || !this.#atEnd || behind <= 0) return;
      await (behind > WINDOW / 2 ? this.#jump(-WINDOW) : this.#later());
      if (this.#size - this.#parts.at(-1).end > WINDOW / 2) await this.#jump(-WINDOW);
      this.#scrollToEnd();
    });
  }

  #scrollToEnd() {
    this.#text.scrollTop = this.#text.scrollHeight;
  }

  /** Reads run one at a time. One that finds the server gone is repeated when it is back. */
  #enqueue(work) {
    const attempt = () =>
      work().catch((error) => (error.offline ? whenOnline().then(attempt) : Promise.reject(error)));
    this.#queue = this.#queue
      .then(attempt)
      .then(() => this.#describe())
      .catch((error) => error.status && notify(error.message));
  }

  async #fetch(offset, decoder, limit = WINDOW) {
    const { text, start, end, size } = await get(runPath(this.#run, "/window"), {
      path: this.#path,
      offset,
      limit,
    });
    this.#size = size;
    const content = this.#isDiff
      ? diffLines(text)
      : this.#isLog
        ? styled(decoder.decode(text))
        : text;
    return { start, end, element: h("span.part", content) };
  }

  async #jump(offset) {
    this.#parts = [await this.#fetch(offset, (this.#decoder = new AnsiDecoder()))];
    this.#tailing = this.#parts[0].end === this.#size;
    put(this.#text, this.#parts[0].element);
    this.#describe();
    this.#atEnd = offset < 0;
    this.#text.scrollTop = offset ? this.#text.scrollHeight : 0;
  }

  async #earlier() {
    const { start } = this.#parts[0];
    if (!start) return;
    // The server reads no fewer than 8 bytes, which could reach into what is already shown.
    if (start < 8) return this.#jump(0);
    const part = await this.#fetch(
      Math.max(start - WINDOW, 0),
      new AnsiDecoder(),
      Math.min(start, WINDOW),
    );
    const before = this.#text.scrollHeight;
    this.#parts.unshift(part);
    this.#text.prepend(part.element);
    this.#text.scrollTop = this.#text.scrollHeight - before - this.#text.clientHeight / 2;
    this.#trim(() => {
      [this.#tailing, this.#decoder] = [false, new AnsiDecoder()];
      return this.#parts.pop();
    });
  }

  async #later() {
    const part = await this.#fetch(this.#parts.at(-1).end, this.#decoder);
    this.#tailing ||= part.end === this.#size;
    this.#parts.push(part);
    this.#text.append(part.element);
    this.#trim(() => this.#parts.shift());
  }

  #trim(drop) {
    while (this.#parts.at(-1).end - this.#parts[0].start > MAX_WINDOWS * WINDOW)
      drop().element.remove();
  }

  #describe() {
    const [start, end] = [this.#parts[0].start, this.#parts.at(-1).end];
    this.#buttons.forEach(
      (button, index) => (button.hidden = index < 2 ? !start : end >= this.#size),
    );
    const part = end - start < this.#size && `${bytes(end - start)} of `;
    put(this.#place, part, bytes(this.#size));
  }
}
