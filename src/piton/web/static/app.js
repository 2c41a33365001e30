// The entry point: takes the token from the link, polls the list of runs, and routes by the URL.
import { connection, get, hasToken, saveToken, throttled } from "./api.js";
import { notices } from "./dialogs.js";
import { h, put, withCode } from "./dom.js";
import { InboxPage } from "./inbox.js";
import { link, route } from "./route.js";
import { RunPage } from "./run.js";
import { Sidebar, showKeys } from "./sidebar.js";

const RUNS_AT_A_TIME = 40;
const POLL_MS = 2500;

let page = null;
let runs = null;
let open = [];
let limit = RUNS_AT_A_TIME;
let locked = false;

const refresh = throttled(loadRuns);
const offline = h(
  "p.offline",
  { role: "status", hidden: true },
  "The server cannot be reached. Runs go on without it.",
);
const stage = h("div.stage");
const sidebar = new Sidebar(() => {
  limit += RUNS_AT_A_TIME;
  refresh();
}, refresh);

async function loadRuns() {
  if (locked) return;
  try {
    [runs, open] = await Promise.all([
      get("search", { ...sidebar.filter, limit: limit + 1 }),
      get("inbox"),
    ]);
  } catch {
    return;
  }
  sidebar.show(runs.slice(0, limit), open, runs.length > limit);
  sidebar.mark(route());
  document.title = `${open.length ? `(${open.length}) ` : ""}Piton`;
  if (page instanceof InboxPage) page.show(open);
  if (!page) visit();
}

function visit() {
  const { token, ...place } = route();
  if (token) {
    // Remove the token from the URL at once, so that it is not copied along with a link.
    history.replaceState(null, "", link(place));
    return unlock(token);
  }
  if (locked) return;
  if (place.view === "inbox") {
    if (!(page instanceof InboxPage)) showPage(new InboxPage(refresh));
    if (runs) page.show(open);
  } else if (place.run) {
    if (page?.id !== place.run) showPage(new RunPage(place.run, refresh));
    page.visit(place);
  } else if (runs?.length) {
    location.replace(link({ run: runs[0].run }));
  } else {
    showPage(null);
    const how = h("p", withCode("Start one with `piton run FILE`, or try `piton demo`."));
    if (runs) put(stage, h("main.blank", h("h1", "No runs yet"), how));
  }
  sidebar.mark(place);
}

function showPage(next) {
  page?.leave?.();
  page = next;
  put(stage, page?.element);
}

function unlock(token) {
  if (token) saveToken(token);
  locked = false;
  put(document.body, sidebar.element, stage, offline, notices);
  visit();
  refresh();
}

function lock() {
  if (locked) return;
  locked = true;
  showPage(null);
  const input = h("input", {
    type: "password",
    autocomplete: "current-password",
    "aria-label": "Token",
    placeholder: "Token",
    required: true,
    pattern: " *[!-~]+ *",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    unlock(input.value.trim());
  };
  const words = hasToken() ? "That token was not accepted. " : "";
  const form = h("form.buttons", { onsubmit }, input, h("button.primary", "Open"));
  const help = h(
    "p",
    words,
    withCode("Open the link that `piton serve` printed, or enter its token."),
  );
  put(
    document.body,
    h("main.blank", h("img", { src: "icon.svg", alt: "" }), h("h1", "Piton"), help, form),
  );
  input.focus();
}

function onKey(event) {
  const typing = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (locked || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  const neighbour = step && runs?.[runs.findIndex((one) => one.run === route().run) + step];
  if (neighbour) location.hash = link({ run: neighbour.run });
  else if (event.key === "i") location.hash = link({ view: "inbox" });
  else if (event.key === "?") showKeys();
  else if (!page?.key?.(event.key)) return;
  event.preventDefault();
}

connection.addEventListener("refused", lock);
connection.addEventListener("offline", () => (offline.hidden = false));
connection.addEventListener("online", () => (offline.hidden = true));
addEventListener("hashchange", visit);
addEventListener("keydown", onKey);
setInterval(refresh, POLL_MS);
setInterval(() => document.hidden || page?.tick(), 1000);

if (route().token || hasToken()) unlock();
else lock();
