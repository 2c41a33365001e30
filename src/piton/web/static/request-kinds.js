// What each kind of request is called, and the ways to answer it.

// An answer has its button's `words` and its `verb`. What was typed goes in the argument `field`,
// and `extra` holds further arguments. `needs` is said if nothing was typed, and a `warning` must
// be confirmed first.
const DENY = { words: "Deny", verb: "deny", field: "reason" };
const APPROVE = { words: "Approve", verb: "approve", field: "reason" };
const SEND = { words: "Send", verb: "send", field: "text" };
const REVISE = {
  words: "Revise",
  verb: "revise",
  field: "comment",
  needs: "Say what should change, here or on a line of the diff.",
};
const OVERRULE = {
  ...APPROVE,
  words: "Overrule",
  needs: "Say why the gate is wrong.",
  warning:
    "The run goes on as if the gate had accepted the work. The report gives your name and reason.",
};
const resolve = (words, done, warning) => ({
  words,
  verb: "resolve",
  field: "reason",
  extra: { done },
  warning,
});

// `deadline` is what happens at the deadline, and what is said once it has passed.
const KINDS = {
  approval: {
    label: "Approval",
    hint: "Reason (optional)",
    answers: [DENY, APPROVE],
    deadline: ["denied", "expired, which denies it"],
  },
  turn: {
    label: "Your turn",
    hint: "Your answer",
    answers: [{ ...SEND, words: "Submit", verb: "submit" }],
  },
  question: { label: "Question", hint: "Your answer", answers: [SEND] },
  verdict: {
    label: "The gate is blocked",
    hint: "What the gate should know, or why you overrule it",
    answers: [OVERRULE, SEND],
  },
  signal: {
    label: "Signal",
    help: "This node waits for a signal. Its value, if you give one, is the node's output.",
    hint: "Value (optional)",
    answers: [SEND],
  },
  reconcile: {
    label: "Effect in doubt",
    hint: "How you know (optional)",
    answers: [resolve("Run it again", false), resolve("It happened", true)],
  },
  conflict: {
    label: "Merge conflict",
    help: "Edit the files in conflict and press Done, or press Redo to run the node again on the present files.",
    hint: "Reason (optional)",
    answers: [
      resolve("Redo", false),
      resolve(
        "Done",
        true,
        "The files in conflict stay as they are now, without the node's changes to them unless you made those yourself. The rest of its work is merged. This cannot be undone.",
      ),
    ],
  },
  // For these two no request is open: a gate or loop has failed, or the run is complete.
  refused: { label: "Not accepted", hint: "What should change", answers: [] },
  complete: { label: "Revise the finished work", hint: "What should change", answers: [] },
  // These two are states of a whole run. The inbox shows them, with a button of the run's header.
  budget: { label: "Over budget", action: "Raise limits", answers: [] },
  in_doubt: { label: "Effect in doubt", action: "Resolve", answers: [] },
};

/** Whether it asks a person to pick among the candidates of a `best_of`. */
export const isPick = ({ candidates = {} }) => Object.keys(candidates).length > 0;

/** The row of KINDS for a request, with the answers that this one allows. */
export function kindOf(request) {
  const { reason, choices = [], schema, revise_to: makers = [], may_overrule } = request;
  const kind = { deadline: ["expires", "expired"], ...KINDS[reason] };
  if (request.default != null)
    kind.deadline = ["takes its default", "expired, so it takes its default"];
  if (schema) kind.hint = "Your answer, as JSON";
  if (choices.length) {
    kind.hint = null;
    kind.answers = choices.map((text) => ({
      words: isPick(request) ? `Keep ${text}` : text,
      verb: "send",
      extra: { text },
    }));
  }
  if (may_overrule) [kind.hint, kind.answers] = ["Why the gate is wrong", [OVERRULE]];
  if (makers.length) {
    // The last answer is the usual one. After a refusal, that is Revise.
    kind.answers = kind.answers.toSpliced(1, 0, REVISE);
    if (reason === "approval") kind.hint = "Reason (optional), or what should change";
    if (reason === "verdict")
      kind.hint = "A message for the gate, what should change, or why you overrule it";
    if (may_overrule) kind.hint = "What should change, or why the gate is wrong";
  }
  return kind;
}
