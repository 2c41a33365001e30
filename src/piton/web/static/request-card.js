// The card on which a person answers one approval, question or other request.
import { get, runPath } from "./api.js";
import { openDialog, sendVerb } from "./dialogs.js";
import { codeList, h, needsRedraw, put } from "./dom.js";
import { diff } from "./file-view.js";
import { asText, dateTime, duration, now, withoutCommands } from "./format.js";
import { ReviewDiff } from "./review.js";
import { link } from "./route.js";
import { ACTIONS } from "./run-actions.js";

// An answer is [its button, its verb, more arguments, a warning to confirm first].
const KINDS = {
  approval: {
    label: "Approval",
    field: "reason",
    hint: "Reason (optional)",
    answers: [
      ["Deny", "deny"],
      ["Approve", "approve"],
    ],
  },
  turn: { label: "Your turn", field: "text", hint: "Your answer", answers: [["Submit", "submit"]] },
  question: { label: "Question", field: "text", hint: "Your answer", answers: [["Send", "send"]] },
  verdict: {
    label: "The gate is blocked",
    field: "text",
    hint: "What it should know",
    answers: [["Send", "send"]],
  },
  signal: { label: "Signal", field: "text", hint: "Value (optional)", answers: [["Send", "send"]] },
  reconcile: {
    label: "Effect in doubt",
    field: "reason",
    hint: "How you know (optional)",
    answers: [
      ["Run it again", "resolve", { done: false }],
      ["It happened", "resolve", { done: true }],
    ],
  },
  conflict: {
    label: "Merge conflict",
    help: "Edit the files in conflict and press Done, or press Redo to run the node again on the present files.",
    field: "reason",
    hint: "Reason (optional)",
    answers: [
      ["Redo", "resolve", { done: false }],
      [
        "Done",
        "resolve",
        { done: true },
        "The files in conflict stay as they are now, without the node's changes to them unless you made those yourself. The rest of its work is merged. This cannot be undone.",
      ],
    ],
  },
  // These two are states of a whole run. The inbox shows them, with a button of the run's header.
  budget: { label: "Over budget", action: "Raise limits" },
  in_doubt: { label: "Effect in doubt", action: "Resolve" },
};
const ANSWERED = {
  approve: "Approved",
  deny: "Denied",
  send: "Answered",
  submit: "Submitted",
  resolve: "Resolved",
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
  #review = new ReviewDiff("Changes so far");

  constructor(request, withRun, onAnswer) {
    [this.request, this.#kind, this.#onAnswer] = [request, KINDS[request.reason], onAnswer];
    const { run, node, digest, deadline } = request;
    const { label, field, hint, answers, action } = this.#kind;
    this.input = h(field === "text" ? "textarea" : "input", {
      placeholder: hint,
      "aria-label": hint,
      hidden: !field,
    });
    const buttons = answers?.map((answer) => this.#button(answer[0], () => this.#send(answer)));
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
      h("div.content", action ? h("p.question", request.text) : this.#content()),
      h("div.buttons", this.input, buttons ?? this.#button(action, act)),
      deadline && h("button.resume", { onclick: () => sendVerb(run, "resume") }, "Resume"),
    );
  }

  /** The checks and the diff can change while other nodes run, though the request stays the same. */
  async update({ evidence = [], diff = "" }) {
    if (needsRedraw(this.#evidence, evidence)) put(this.#evidence, findings(evidence));
    if (diff === this.#diff) return;
    this.#diff = diff;
    this.#review.show(diff);
    // Work that is held back for its edits to the tests may not be in the workspace yet.
    if (this.request.reason !== "approval" || this.request.tests) return;
    const since = await get(runPath(this.request.run, "/since-review")).catch(() => null);
    // A newer diff may have come meanwhile.
    if (diff === this.#diff) this.#review.show(diff, since);
  }

  tick() {
    const clock = this.element.querySelector(".clock");
    if (!clock) return;
    const left = this.request.deadline - now();
    const denies = this.request.reason === "approval";
    const [soon, past] = denies ? ["denied", "expired, which denies it"] : ["expires", "expired"];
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
    if (!digest || (await this.#sending)) return false;
    const outcome = await get(runPath(run, "/request"), { node, digest }).catch(() => ({}));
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

  async #send([words, verb, extra, warning]) {
    const { run, node, digest } = this.request;
    if (warning && !(await openDialog(`${words} with ${node}?`, h("p", warning), words, true)))
      return;
    // A turn that is handed in with no text is read from its file.
    const typed =
      verb === "submit" && !this.input.value ? {} : { [this.#kind.field]: this.input.value };
    this.#sending = sendVerb(run, verb, { node, ...typed, digest, ...extra }, withoutCommands);
    await this.#sending;
  }

  #content() {
    const { request } = this;
    const upstream = Object.entries(request.upstream).filter(
      ([, output]) => output != null && output !== "",
    );
    // Piton wrote these two itself, for the command line. The others are a user's or an agent's.
    const isPitons = request.reason === "conflict" || request.reason === "reconcile";
    return [
      request.title && h("p", h("b", request.title)),
      h(
        request.reason === "turn" ? "pre" : "p.question",
        isPitons ? withoutCommands(request.text) : request.text,
      ),
      this.#kind.help && h("p", this.#kind.help),
      request.work && new ReviewDiff("The node's work").show(request.work).element,
      request.file && h("p.dim", "Type the answer here, or write it to ", h("code", request.file)),
      request.tests && h("div.action", h("b", "Changes to the tests"), diff(request.tests)),
      paths("Changed outside this run since the last request", request.changed),
      request.changed_diff && folded("The diff of those changes", () => diff(request.changed_diff)),
      paths(
        "Your uncommitted files in the run's worktree, which git add -A would commit",
        request.uncommitted,
      ),
      request.actions.map(action),
      upstream.length > 0 &&
        folded("Outputs of the nodes before it", () =>
          upstream.map(([id, output]) => [h("b", id), h("pre", asText(output))]),
        ),
      this.#evidence,
      this.#review.element,
    ];
  }
}

function answered({ verb, by, at, text, reason }) {
  const how = { "--done": "it is done", "--redo": "run it again" };
  const said = [verb === "resolve" ? how[text] : text, reason].filter(Boolean).join("; ");
  return `${ANSWERED[verb] ?? "Answered"} by ${by}, ${dateTime(at)}${said ? `: ${said}` : "."}`;
}

function paths(title, names) {
  return names.length > 0 && h("div.action", h("b.warning", title), h("pre", names.join("\n")));
}

function findings(evidence) {
  const line = ({ node, kind, text, outcome, stale }) =>
    h(
      "p",
      h(stale || outcome === "failed" ? "b.warning" : "b", outcome),
      stale && h("span.warning", " (the files have changed since)"),
      ` — ${node} (${kind}) `,
      text && h("code", text.split("\n")[0].slice(0, 200)),
    );
  return (
    evidence.length > 0 && h("div.action", h("b", "Checks and verdicts so far"), evidence.map(line))
  );
}

function action({ node, access, text, targets = [], env = {}, inherited = {}, cwd }) {
  const pairs = (values, note = "") =>
    Object.entries(values).map(([name, value]) => `${name}=${value}${note}`);
  const variables = [...pairs(env), ...pairs(inherited, ", from the shell that began the run")];
  return h(
    "div.action",
    h(
      "p",
      h("span.access", { "data-access": access }, access),
      " ",
      h("b", node),
      cwd && [" in ", h("code", cwd)],
    ),
    h("pre", text),
    targets.length > 0 && h("p", "Targets: ", codeList(targets)),
    variables.length > 0 && h("pre.dim", variables.join("\n")),
  );
}

/** Its content is built when it is first opened. */
function folded(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div", content())), { once: true });
  return details;
}
