// What a request shows: all that a person should read before they answer.
import { codeList, h } from "./dom.js";
import { diff } from "./file-view.js";
import { asText, withoutCommands } from "./format.js";
import { ReviewDiff } from "./review.js";

/** The parts that stay the same while the request is open. `help` says how to answer. */
export function content(request, help) {
  const { reason, text, changed = [], uncommitted = [], actions = [], comments = [] } = request;
  const upstream = Object.entries(request.upstream ?? {}).filter(
    ([, output]) => output != null && output !== "",
  );
  // Piton wrote these two itself, for the command line. The others are a user's or an agent's.
  const isPitons = reason === "conflict" || reason === "reconcile";
  return [
    request.title && h("p", h("b", request.title)),
    text && h(reason === "turn" ? "pre" : "p.question", isPitons ? withoutCommands(text) : text),
    request.details && h("pre.details", { tabindex: 0 }, request.details),
    help && h("p", help),
    request.schema && titled("The answer must meet this JSON Schema", asText(request.schema)),
    request.default != null && h("p.dim", "Default: ", h("code", request.default)),
    request.work && new ReviewDiff("The node's work").show(request.work).element,
    request.file && h("p.dim", "Type the answer here, or write it to ", h("code", request.file)),
    request.tests && h("div.action", h("b", "Changes to the tests"), diff(request.tests)),
    paths("Changed outside this run since the last request", changed),
    request.changed_diff && folded("The diff of those changes", () => diff(request.changed_diff)),
    paths(
      "Changed but not committed to the run's branch, so a plain push leaves them out",
      request.not_on_branch ?? [],
    ),
    paths(
      "Your uncommitted files in the run's worktree, which git add -A would commit",
      uncommitted,
    ),
    actions.map(action),
    request.plan && titled("The plan", request.plan),
    comments.length > 0 && titled("It was sent back with", comments.join("\n\n")),
    upstream.length > 0 &&
      folded("Outputs of the nodes before it", () =>
        upstream.map(([id, output]) => [h("b", id), h("pre", asText(output))]),
      ),
  ].filter(Boolean);
}

const titled = (title, text) => h("div.action", h("b", title), h("pre", text));

function paths(title, names) {
  return names.length > 0 && h("div.action", h("b.warning", title), h("pre", names.join("\n")));
}

export function findings(evidence) {
  const line = ({ node, kind, text, outcome, stale }) =>
    h(
      "p",
      h(stale || ["failed", "overruled"].includes(outcome) ? "b.warning" : "b", outcome),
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
