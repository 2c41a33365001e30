// Speaking to the server. The token lives as long as the tab, and travels only as a header.

const KEY = "piton-token";

export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const hasToken = () => Boolean(sessionStorage.getItem(KEY));
export const ofRun = (run, rest = "") => `runs/${encodeURIComponent(run)}${rest}`;
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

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
    throw new Error("the server cannot be reached.");
  }
  connection.dispatchEvent(new Event(response.status === 401 ? "refused" : "online"));
  if (response.ok) return response;
  const trouble = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(trouble.error), { status: response.status, kind: trouble.kind });
}

export const get = async (path, query) => (await send(path, query)).json();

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

/** Calls `heard` whenever a run's stream says something, until `signal` aborts.
 *
 * EventSource cannot send a header, so the stream is fetched. A hidden tab lets go of it, since a
 * browser allows only six connections to one server.
 */
export async function follow(run, cursor, heard, signal) {
  while (!signal.aborted) {
    if (!document.hidden) {
      const hidden = new AbortController();
      const either = AbortSignal.any([signal, hidden.signal]);
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
      try {
        const query = { after: cursor(), stay: true };
        const reader = (
          await send(ofRun(run, "/stream"), query, { signal: either })
        ).body.getReader();
        while (!(await reader.read()).done) heard();
      } catch (error) {
        if (error.status) heard();
      }
      hidden.abort();
    }
    await sleep(1000);
  }
}

/** Runs `work` when asked, one at a time, and rests in proportion to how long it took. */
export function paced(work) {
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
