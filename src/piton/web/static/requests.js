// The cards on which a person answers approvals, questions and other requests.
import { sendVerb } from "./dialogs.js";
import { codeList, h, needsRedraw, put, set } from "./dom.js";
import { diff } from "./file-view.js";
import { asText, duration, now } from "./format.js";
import { link } from "./route.js";

// A card that has just appeared or moved ignores clicks, which were aimed at what was there before.
const CLICK_DELAY_MS = 600;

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
    field: "reason",
    hint: "Reason (optional)",
    answers: [
      // The request's text calls them --redo and --done.
      ["Redo", "resolve", { done: false }],
      ["Done", "resolve", { done: true }],
    ],
  },
};

export class Requests {
  element = h("div.requests");
  #cards = new Map();
  #onAnswer;
  #clickTimer = 0;

  constructor(onAnswer = () => {}) {
    this.#onAnswer = onAnswer;
  }

  /** Each request names its `run`. A card stays, with what was typed in it, while its request does. */
  show(requests, { withRun = false } = {}) {
    const keyed = requests.map((one) => [
      JSON.stringify([one.run, one.node, one.reason, one.digest, one.text]),
      one,
    ]);
    const cards = new Map(
      keyed.map(([key, one]) => [key, this.#cards.get(key) ?? this.#card(one, withRun)]),
    );
    for (const [key, card] of this.#cards) if (!cards.has(key)) card.remove();
    for (const [key, one] of keyed) {
      const card = cards.get(key);
      if (!card.parentElement) this.element.append(card);
      // These can change while other nodes go on, though the request stays the same.
      const changes = card.querySelector(".changes");
      if (needsRedraw(changes, [one.evidence, one.diff])) {
        const all = one.diff && folded("The run's changes so far", () => diff(one.diff));
        put(changes, one.evidence.length > 0 && findings(one.evidence), all);
      }
    }
    this.#cards = cards;
    if (needsRedraw(this.element, [...cards.keys()])) this.#delayClicks();
    this.tick();
  }

  tick() {
    for (const clock of this.element.querySelectorAll("[data-deadline]")) {
      const left = clock.dataset.deadline - now();
      put(clock, left > 0 ? `denied in ${duration(left)}` : "expired, which denies it");
      clock.closest(".request").classList.toggle("expired", left <= 0);
    }
  }

  #delayClicks() {
    const mark = (on) =>
      this.element.querySelectorAll(".buttons button").forEach((b) => (b.ariaDisabled = on));
    mark(true);
    clearTimeout(this.#clickTimer);
    this.#clickTimer = setTimeout(mark, CLICK_DELAY_MS, false);
  }

  #card(request, withRun) {
    const { run, node, digest } = request;
    const { label, field, hint, answers } = KINDS[request.reason];
    const input = h(field === "text" ? "textarea" : "input", {
      placeholder: hint,
      "aria-label": hint,
    });
    const answer = async (button, verb, extra) => {
      if (button.ariaDisabled === "true") return;
      button.ariaDisabled = true;
      // A turn that is handed in with no text is read from its file.
      const typed = verb === "submit" && !input.value ? {} : { [field]: input.value };
      await sendVerb(run, verb, { node, ...typed, ...(digest ? { digest } : {}), ...extra });
      this.#delayClicks();
      this.#onAnswer();
    };
    const buttons = answers.map(([words, verb, extra], index) => {
      const button = h(index === answers.length - 1 ? "button.primary" : "button", words);
      return set(button, { onclick: () => answer(button, verb, extra) });
    });
    const upstream = Object.entries(request.upstream).filter(
      ([, output]) => output != null && output !== "",
    );
    return h(
      "article.request",
      { "aria-label": `${label}: ${node}` },
      h(
        "header",
        h("span.kind", label),
        h("a", { href: link({ run, node }) }, withRun ? `${run} › ${node}` : node),
        digest && h("code.dim", { title: "The request that your answer is for" }, digest),
        request.deadline && h("span.clock", { "data-deadline": request.deadline }),
      ),
      request.title && h("p", h("b", request.title)),
      h(request.reason === "turn" ? "pre" : "p.question", request.text),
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
      h("div.changes"),
      h("div.buttons", input, buttons),
      request.deadline && h("button.resume", { onclick: () => sendVerb(run, "resume") }, "Resume"),
    );
  }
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
  return h("div.action", h("b", "Checks and verdicts so far"), evidence.map(line));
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
