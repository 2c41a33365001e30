// A list of request cards, kept in step with the requests that are open.
import { h, needsRedraw } from "./dom.js";
import { RequestCard } from "./request-card.js";

// A card that has just appeared or moved ignores clicks, which were aimed at what was there before.
const CLICK_DELAY_MS = 600;

export class Requests {
  element = h("div.requests");
  #open = new Map();
  // Cards whose request was withdrawn, or answered by someone else. They stay until dismissed.
  #closed = new Set();
  #onAnswer;
  #clickTimer = 0;

  constructor(onAnswer = () => {}) {
    this.#onAnswer = () => {
      this.#delayClicks();
      onAnswer();
    };
  }

  /** Each request names its `run`. A card stays, with what was typed in it, while its request does. */
  show(requests, { withRun = false } = {}) {
    const before = this.#open;
    this.#open = new Map();
    for (const one of requests) {
      const digest = one.digest ?? one.failure_digest;
      const key = JSON.stringify([one.run, one.node, one.reason, digest, one.text]);
      const card = before.get(key) ?? new RequestCard(one, withRun, this.#onAnswer);
      if (!before.delete(key)) this.element.append(card.element);
      this.#open.set(key, card);
      card.update(one);
    }
    for (const card of before.values()) this.#close(card);
    this.#replaceWithdrawn();
    if (needsRedraw(this.element, [...this.#open.keys()])) this.#delayClicks();
    this.tick();
  }

  tick() {
    for (const card of this.#open.values()) card.tick();
  }

  async #close(card) {
    if (!(await card.close(() => this.#remove(card)))) return this.#remove(card);
    this.#closed.add(card);
    this.#delayClicks();
    this.#replaceWithdrawn();
  }

  #replaceWithdrawn() {
    const place = ({ request }) => JSON.stringify([request.run, request.node, request.reason]);
    for (const old of [...this.#closed].filter((card) => card.withdrawn)) {
      const next = [...this.#open.values()].find((card) => place(card) === place(old));
      next?.succeed(old);
      if (next) this.#remove(old);
    }
  }

  #remove(card) {
    card.element.remove();
    this.#closed.delete(card);
    this.#delayClicks();
  }

  #delayClicks() {
    const mark = (on) =>
      this.element.querySelectorAll(".buttons button").forEach((b) => (b.ariaDisabled = on));
    mark(true);
    clearTimeout(this.#clickTimer);
    this.#clickTimer = setTimeout(mark, CLICK_DELAY_MS, false);
  }
}
