// Turns a log's terminal escape codes into styled pieces of text.

const COLOURS = ["dim", "red", "green", "amber", "blue", "magenta", "cyan", ""];
const EFFECTS = { 1: "bold", 2: "faint", 3: "italic", 4: "underline" };
const EFFECTS_OFF = { 22: ["bold", "faint"], 23: ["italic"], 24: ["underline"] };
// A CSI sequence such as a colour or "erase line", a character set, or a title or link.
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\([0-B]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;
const UNFINISHED = /(?:\x1b(?:\[[0-?]{0,40})?|\r)$/;

/** It is fed a log part by part. A style, and a code that a part cuts in two, carry over. */
export class AnsiDecoder {
  #style = {};
  #held = "";

  /** Gives [text, classes] pairs. Codes that move the cursor or set a title are dropped. */
  decode(part) {
    let text = this.#held + part;
    this.#held = UNFINISHED.exec(text)?.[0] ?? "";
    // A progress bar redraws its line with \r. Each state gets a line of its own here.
    text = text.slice(0, text.length - this.#held.length).replace(/\r+\n?/g, "\n");
    const pieces = [];
    let at = 0;
    const add = (end) => {
      const classes = Object.values(this.#style)
        .filter(Boolean)
        .map((name) => `ansi-${name}`);
      if (end > at) pieces.push([text.slice(at, end), classes.join(" ")]);
    };
    for (const found of text.matchAll(ESCAPE)) {
      add(found.index);
      at = found.index + found[0].length;
      if (found[2] === "m") this.#apply(found[1].split(/[;:]/).map(Number));
    }
    add(text.length);
    return pieces;
  }

  /** Backgrounds are left out, so that text stays readable in both themes. */
  #apply(codes) {
    while (codes.length) {
      const code = codes.shift();
      const extended = (code === 38 || code === 48) && codes.splice(0, codes[0] === 5 ? 2 : 4);
      if (code === 0) this.#style = {};
      else if (code === 38) this.#style.colour = nearestColour(extended);
      else if (/^[39]\d$/.test(code)) this.#style.colour = COLOURS[code % 10];
      else if (code in EFFECTS) this.#style[EFFECTS[code]] = EFFECTS[code];
      else for (const name of EFFECTS_OFF[code] ?? []) delete this.#style[name];
    }
  }
}

/** The basic colour that is nearest to [5, one of 256] or to [2, red, green, blue]. */
function nearestColour([mode, ...values]) {
  const [index] = values;
  if (mode === 5 && (index < 16 || index > 231)) return index < 16 ? COLOURS[index % 8] : "";
  const rgb = mode === 5 ? [36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6) : values;
  const strong = rgb.map((value) => value > Math.max(...rgb) / 2);
  return COLOURS[strong[0] + 2 * strong[1] + 4 * strong[2]];
}
