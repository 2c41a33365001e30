// Building elements. A string only ever becomes a text node or an attribute, never markup.

// Control characters, and those that reorder a line, are spelled out as the command line does.
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function escapeControls(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(CONTROL_CHARACTERS, (sign) => {
      const code = sign.charCodeAt(0).toString(16);
      return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    });
}

/** h("a.link", {href, onclick}, "text", child). Children that are null or false are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, rest);
}

export const svg = (tag, ...rest) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);
export const empty = (words) => h("p.empty", words);
export const codeList = (names) => names.map((name) => [h("code", name), " "]);
/** Text in which `backticks` mark code. */
export const withCode = (text) =>
  text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
/** A list of [term, value] pairs. */
export const definitions = (name, pairs) =>
  h(
    name,
    pairs.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );

export function put(element, ...children) {
  element.replaceChildren();
  return fill(element, children);
}

/** Like `put`, but an element that is already in its place is not touched, so it keeps the focus. */
export function syncChildren(parent, elements) {
  const wanted = new Set(elements);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : escapeControls(value));
  }
  return element;
}

const lastDrawnFrom = new WeakMap();

/** Whether `facts` differ from the last call for `element`. A redraw loses focus and selection. */
export function needsRedraw(element, facts) {
  const key = JSON.stringify(facts);
  return lastDrawnFrom.get(element) !== key && Boolean(lastDrawnFrom.set(element, key));
}

/** A button that makes `element` fill the window, and brings it back. */
export function enlargeButton(element, words = "Enlarge", onChange = () => {}) {
  const onclick = () => {
    put(button, element.classList.toggle("large") ? "Shrink" : words);
    onChange();
  };
  const button = h("button.quiet.enlarge", { onclick }, words);
  return button;
}

/** A row of tabs that the arrow keys move along. `names` maps each key to its label. */
export function tabs(label, names, onSelect) {
  const keys = Object.keys(names);
  const buttons = keys.map((key) =>
    h("button", { role: "tab", onclick: () => onSelect(key) }, names[key]),
  );
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = step && buttons.at((buttons.indexOf(event.target) + step) % buttons.length);
    if (next) {
      next.focus();
      next.click();
    }
  };
  const element = h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, buttons);
  // On a phone the row is wider than the screen.
  const reveal = () => {
    const chosen = element.querySelector("[aria-selected=true]");
    if (chosen)
      element.scrollLeft = chosen.offsetLeft - element.offsetLeft - element.clientWidth / 2;
  };
  new ResizeObserver(reveal).observe(element);
  return {
    element,
    mark(chosen) {
      buttons.forEach((button, index) => {
        const on = keys[index] === chosen;
        set(button, { "aria-selected": String(on), tabindex: on ? 0 : -1 });
      });
      reveal();
    },
  };
}

function fill(element, parts) {
  for (const part of parts.flat(Infinity)) {
    if (part == null || part === false) continue;
    if (part instanceof Node) element.append(part);
    else if (typeof part === "object") set(element, part);
    else element.append(escapeControls(part));
  }
  return element;
}
