"""What agents are told where the file gives no prompt. All of it is Piton's own text."""

_REPORT_CHANGE = (
    'In your answer, list every file that you changed under "changed_files", and give as '
    '"fingerprint" a digest of their present content, such as the SHA-256 of their diff.'
)

# By kind of block, or by the suffix of a node that a block adds.
INSTRUCTIONS = {
    "explore": "Investigate, and change nothing. Give the file and line for each finding, and "
    "say what you could not find out.",
    "plan": "Write a plan, and change nothing. Give the steps in order, the files that each "
    "touches, how each will be checked, and what could go wrong.",
    "coding": "Make the change, with tests, and run the checks that cover it. Others may be "
    f"working in this folder: leave their files alone. {_REPORT_CHANGE}",
    "prototype": "Build the smallest throwaway that settles the question, apart from production "
    f"code, and say what it showed. {_REPORT_CHANGE}",
    "evidence": "Gather evidence on the fault, and change nothing: how to reproduce it, the exact "
    "error, and the code that it passes through. Draw no conclusion yet.",
    "debug": "Find the cause. Try each likely explanation against the evidence until one stands. "
    "Give that cause, its proof, and the smallest repair.",
    "verify": "Run the checks that would show this work to be wrong, and mend nothing. The verdict "
    'is PASS only if you saw them all pass. Under "evidence", give each command and its result.',
    "standards": "Review the work for correctness and for this project's conventions, and change "
    "nothing. Give the place and the gravity of each fault.",
    "intent": "Review whether the work does what was asked, no less and no more, and change "
    "nothing. Name each requirement that is unmet or unproven.",
    "review": "Decide the review, and change nothing. Check each of the reviewers' findings "
    "yourself and drop those that do not hold. Accept only if no fault of substance is left; "
    'otherwise say under "required_actions" what has to be done.',
    "aggregate": "Sum up the writers' work, and change nothing. Compare the files that they list "
    "with what has really changed. If two changed the same file, or one changed a file that it "
    'did not list, say that you are blocked and why. Otherwise give all the "changed_files", and '
    'as "fingerprint" one digest of their present content.',
    "synthesize": "Write the final account from the results so far: the outcome first, then its "
    "evidence, then what is still open. Add no claim that they do not support.",
}

# Added to the prompts of the three nodes of a `fan_out`.
FAN_OUT = {
    "plan": ' Under "packages", split the work into parts that can be done at the same time, or '
    'give one if it does not split. Each has an "id", an "instruction" that is enough by itself, '
    'and a "write_set" of the files and folders that it may change, from the repository\'s top.',
    "package": "Do only this work package of the plan, and change only the paths in its write_set:",
    "writer": "If {packages} has results, other agents have done the plan's work packages. Then "
    "change nothing: compare their reports with what has really changed, say that you are blocked "
    "if the two differ, and otherwise answer for their work as a whole. If it has none, "
    "the plan was not split, so do all of the work yourself.",
}

REVIEW_CONTRACTS = {
    "design": "This is a review of a design. Nothing is built yet, so vouch for no code.",
    "diff": "This is a review of a change. Judge the files as they now are, not the account of "
    'them. Give the fingerprint of the change that you judged as "implementation_fingerprint".',
}

# Stand-ins for the templates that come with GraphAgent, by the same ids and variables.
TEMPLATES = {
    "code-explore": "Explore the code of {{target}}. Report its entry points, its main types and "
    "the path of a call through it, with file and line. Change nothing.",
    "test-explore": "Explore the tests of {{target}}. Report how they are run, what they cover "
    "and what they miss. Change nothing.",
    "config-explore": "Explore the configuration of {{target}}. Report each setting, its default, "
    "and where it is read. Change nothing.",
    "implement": "Implement this, with tests. Then say which files you changed and which checks "
    "you ran.\n\n{{spec}}",
    "plan": INSTRUCTIONS["plan"],
    "verify": "Run the checks that cover the work so far, and mend nothing. Give each command and "
    "its result, then say PASS, FAIL or BLOCKED.",
    "arch-gate": "Judge whether the proposed design fits this project's architecture and may be "
    "built. Give your verdict, and the evidence for each objection. Change nothing.",
    "review-arch": "Review the structure of the work: boundaries, dependencies and ownership of "
    "state. Give the place and the gravity of each fault. Change nothing.",
    "review-logic": "Review the logic of the work: edge cases, failures and races. For each fault "
    "give its place and an input that shows it. Change nothing.",
    "review-style": "Review the work against this project's conventions of naming, layout and "
    "comments. Give the place of each breach. Change nothing.",
    "patcher-assemble": "Bring the changes made so far together into one sound change. Remove "
    "leftovers, run the whole test suite, and report what the change holds.",
    "integration-test": "Test the changed parts together, as they are really used. Give each "
    "command and its result, and say what is still untested.",
}
