// The card on which a person answers one approval, question or other request.
import { get, runPath } from "./api.js";
import { Candidates } from "./candidates.js";
import { notify, openDialog, sendVerb } from "./dialogs.js";
import { h, needsRedraw, put } from "./dom.js";
import { dateTime, duration, now, plural, withoutCommands } from "./format.js";
import { commentsOn } from "./line-comments.js";
import { content, findings } from "./request-content.js";
import { isPick, kindOf } from "./request-kinds.js";
import { ReviewDiff } from "./review.js";
import { link } from "./route.js";
import { ACTIONS } from "./run-actions.js";

const ANSWERED = {
  approve: "Approved",
  deny: "Denied",
  send: "Answered",
  submit: "Submitted",
  resolve: "Resolved",
  revise: "Sent back",
  overrule: "Overruled",
};

export class RequestCard {
  request;
  input;
  /** The request closed with no answer, so the next one of its node takes this card's text. */
  withdrawn = false;
  #kind;
  #onAnswer;
  #sending = null;
  #diff = null;
  #notice = h("p.notice-line", { role: "status" });
  #evidence = h("div.changes");
  #makers = h("p.makers.dim");
  #comments;
  #review;

  constructor(request, withRun, onAnswer) {
    [this.request, this.#kind, this.#onAnswer] = [request, kindOf(request), onAnswer];
    const { run, node, digest, deadline, choices, revise_to: makers = [] } = request;
    const { label, help, hint, answers, action } = this.#kind;
    this.#comments = makers.length ? commentsOn(run, node) : null;
    this.#review = new ReviewDiff("Changes so far", this.#comments);
    const isOneLine = answers.every(({ field }) => field === "reason");
    this.input = h(isOneLine ? "input" : "textarea", {
      placeholder: hint,
      "aria-label": hint,
      hidden: !hint,
    });
    const buttons = answers.map((answer) => this.#button(answer.words, () => this.#send(answer)));
    const act = () => ACTIONS[action](request.summary);
    const name = [withRun && run, node].filter(Boolean).join(" › ");
    this.element = h(
      "article.request",
      { "aria-label": `${label}: ${node || run}` },
      h(
        "header",
        h("span.kind", label),
        h("a", { href: link({ run, node }) }, name),
        digest && h("code.dim", { title: "The request that your answer is for" }, digest),
        deadline && h("span.clock"),
      ),
      this.#notice,
      h("div.content", content(request, help), this.#evidence, this.#review.element, this.#makers),
      h(
        choices?.length ? "div.buttons.choices" : "div.buttons",
        this.input,
        action ? this.#button(action, act) : buttons,
      ),
      deadline && h("button.resume", { onclick: () => sendVerb(run, "resume") }, "Resume"),
    );
    if (makers.length) this.#drawMakers(makers);
    if (isPick(request)) this.#drawCandidates();
  }

  /** The checks and the diff can change while other nodes run, though the request stays the same. */
  async update({ evidence = [], diff = "" }) {
    if (needsRedraw(this.#evidence, evidence)) put(this.#evidence, findings(evidence));
    if (diff === this.#diff) return;
    this.#diff = diff;
    this.#review.show(diff);
    // Work that is held back for its edits to the tests may not be in the workspace yet.
    if (this.request.tests || !(diff || this.request.reason === "approval")) return;
    const since = await get(runPath(this.request.run, "/since-review")).catch(() => null);
    // A newer diff may have come meanwhile.
    if (diff === this.#diff) this.#review.show(diff, since);
  }

  tick() {
    const clock = this.element.querySelector(".clock");
    if (!clock) return;
    const left = this.request.deadline - now();
    const [soon, past] = this.#kind.deadline;
    put(clock, left > 0 ? `${soon} in ${duration(left)}` : past);
    this.element.classList.toggle("expired", left <= 0);
  }

  /** Takes over from a withdrawn card, with what was typed in it. */
  succeed(old) {
    this.input.value ||= old.input.value;
    put(this.#notice, "This request replaces an earlier one. Read it again before you answer.");
    if (document.activeElement === old.input) this.input.focus();
  }

  /** The request has left the list. Says why, and gives false if there is nothing to say. */
  async close(onDismiss) {
    const { run, node, digest } = this.request;
    this.element.classList.add("closed");
    this.element.ariaLabel = `Closed: ${node}`;
    if ((await this.#sending) || !(digest || this.input.value)) return false;
    const outcome = digest
      ? await get(runPath(run, "/request"), { node, digest }).catch(() => ({}))
      : {};
    if (outcome.open) return false;
    this.withdrawn = !outcome.answer;
    this.input.hidden = !this.input.value && document.activeElement !== this.input;
    const words = outcome.answer ? answered(outcome.answer) : "This request is no longer open.";
    put(this.#notice, words, h("button.quiet", { onclick: onDismiss }, "Dismiss"));
    return true;
  }

  #button(words, work) {
    const button = h("button", words, {
      onclick: async () => {
        if (button.ariaDisabled === "true") return;
        button.ariaDisabled = true;
        await work();
        this.#onAnswer();
      },
    });
    return button;
  }

  async #send({ words, verb, field, extra, needs, warning }) {
    const { run, node, digest } = this.request;
    const text = this.input.value;
    const unsent = this.#comments?.count ?? 0;
    if (needs && !text.trim() && !(verb === "revise" && unsent)) {
      this.input.focus();
      return notify(needs);
    }
    const warnings = [
      warning,
      unsent > 0 &&
        verb !== "revise" &&
        `Only Revise sends your ${plural(unsent, "comment")} on the diff.`,
    ].filter(Boolean);
    const confirm = () =>
      openDialog(
        `${node}: are you sure?`,
        warnings.map((one) => h("p", one)),
        words,
        true,
      );
    if (warnings.length && !(await confirm())) return;
    // A complete run has no digest for the server to check, and the dialog may have been open long.
    if (!digest && this.element.matches(".closed"))
      return notify("The run has moved on. Read it again.");
    const answered = digest ?? this.request.failure_digest ?? undefined;
    const body = { node: node || undefined, digest: answered, ...extra };
    // A turn that is handed in with no text is read from its file.
    if (field && (text || verb !== "submit")) body[field] = text;
    if (verb === "revise") {
      const to = [...this.#makers.querySelectorAll(":checked")].map((box) => box.name);
      if (!to.length && this.request.revise_to.length > 1)
        return notify("Choose who should revise.");
      Object.assign(body, this.#comments.revision(text), { to });
    }
    this.#sending = sendVerb(run, verb, body, withoutCommands);
    if (await this.#sending) this.#comments?.clear();
  }

  /** Says who gets a revise. Among several, the reviewer can leave some out. */
  #drawMakers(makers) {
    const choice = (name) =>
      h("label", h("input", { type: "checkbox", name, checked: true }), h("code", name));
    put(
      this.#makers,
      "Revise sends the work back to ",
      makers.length > 1 ? makers.map(choice) : h("code", makers[0]),
    );
  }

  /** A person's pick is the question NODE/pick, whose details hold the candidates. */
  async #drawCandidates() {
    const { run, node } = this.request;
    const { comparison } = await get(runPath(run, "/detail"), { node }).catch(() => ({}));
    if (comparison) this.#evidence.before(new Candidates(run).show(comparison).element);
  }
}

function answered({ verb, by, at, text, reason }) {
  const how = { "--done": "it is done", "--redo": "run it again" };
  const what = { resolve: how[text], overrule: "" }[verb] ?? text;
  const said = [what, reason].filter(Boolean).join("; ");
  return `${ANSWERED[verb] ?? "Answered"} by ${by}, ${dateTime(at)}${said ? `: ${said}` : "."}`;
}
