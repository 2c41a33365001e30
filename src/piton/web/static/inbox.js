// Everything that waits for a person, in any run.
import { get, runPath, throttled } from "./api.js";
import { h, needsRedraw, put } from "./dom.js";
import { count } from "./format.js";
import { Requests } from "./requests.js";

const MAX_RUNS = 20;
const MAX_OF_A_RUN = 20;

export class InboxPage {
  #open = [];
  #refresh = throttled(() => this.#load());
  #note = h("p.dim");
  #requests;

  constructor(onAnswer) {
    this.#requests = new Requests(onAnswer);
    this.element = h("main.inbox", h("h1", "Inbox"), this.#note, this.#requests.element);
  }

  /** `open` names the requests. Their text is read from their runs. */
  show(open) {
    this.#open = open;
    if (needsRedraw(this.element, open)) this.#refresh();
  }

  tick() {
    this.#requests.tick();
  }

  async #load() {
    const open = this.#open;
    const runs = [...new Set(open.map((one) => one.run))].slice(0, MAX_RUNS);
    const pendingOf = async (run) => {
      const own = open.filter((one) => one.run === run);
      const blocked = own.filter((one) => !one.digest);
      const summary = blocked.length > 0 && (await get(runPath(run, "/summary")));
      const asked =
        blocked.length < own.length
          ? await get(runPath(run, "/pending"), { limit: MAX_OF_A_RUN })
          : [];
      const found = [
        ...blocked.map((one) => ({ ...one, summary, text: summary.detail })),
        ...asked,
      ];
      return found.map((request) => ({ ...request, run }));
    };
    const read = await Promise.allSettled(runs.map(pendingOf));
    const requests = read.flatMap((result) => result.value ?? []);
    // What could not be read is tried again when the list next comes.
    if (read.some((result) => result.reason)) needsRedraw(this.element, null);
    if (read.some((result) => result.reason?.offline)) return;
    this.#requests.show(requests, { withRun: true });
    const some =
      open.length > requests.length &&
      `${count(requests.length)} of ${count(open.length)} are shown.`;
    put(this.#note, open.length ? some : "Nothing waits for you.");
  }
}
