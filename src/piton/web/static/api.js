// Requests to the HTTP API. The token is kept for the life of the tab, and is sent only as a header.

const KEY = "piton-token";

export const saveToken = (token) => sessionStorage.setItem(KEY, token);
export const hasToken = () => Boolean(sessionStorage.getItem(KEY));
export const runPath = (run, rest = "") => `runs/${encodeURIComponent(run)}${rest}`;
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Announces "refused" when the token is not accepted, and "online" or "offline". */
export const connection = new EventTarget();

async function send(path, query = {}, options = {}) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(KEY)}`, ...options.headers };
  const search = String(new URLSearchParams(query));
  let response;
  try {
    response = await fetch(`api/${path}${search && "?"}${search}`, { ...options, headers });
  } catch (error) {
    if (error.name !== "AbortError") connection.dispatchEvent(new Event("offline"));
    throw unreachable();
  }
  connection.dispatchEvent(new Event(response.status === 401 ? "refused" : "online"));
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(failure.error), { status: response.status, kind: failure.kind });
}

const unreachable = () =>
  Object.assign(new Error("the server cannot be reached."), { offline: true });

export const whenOnline = () =>
  new Promise((done) => connection.addEventListener("online", done, { once: true }));

export async function get(path, query) {
  return (await send(path, query)).json().catch(() => Promise.reject(unreachable()));
}

export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await send(path, {}, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export async function download(name, path, query) {
  const blob = await (await send(path, query)).blob();
  // As plain bytes, so that no browser shows it as a page of this origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Calls `onMessage` whenever a run's stream says something, until `signal` aborts.
 *
 * EventSource cannot send a header, so the stream is fetched. A hidden tab closes it, since a
 * browser allows only six connections to one server.
 */
export async function follow(run, cursor, onMessage, signal) {
  while (!signal.aborted) {
    if (!document.hidden) {
      const hidden = new AbortController();
      const either = AbortSignal.any([signal, hidden.signal]);
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
      try {
        const query = { after: cursor(), stay: true };
        const reader = (
          await send(runPath(run, "/stream"), query, { signal: either })
        ).body.getReader();
        while (!(await reader.read()).done) onMessage();
      } catch (error) {
        if (error.status) onMessage();
      }
      hidden.abort();
    }
    await sleep(1000);
  }
}

/** Calls to the result run `work` one at a time. The slower it is, the longer the pause between. */
export function throttled(work) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted) {
        wanted = false;
        const began = performance.now();
        await work();
        await sleep(Math.min(100 + 2 * (performance.now() - began), 2000));
      }
    } finally {
      busy = false;
    }
  };
}
