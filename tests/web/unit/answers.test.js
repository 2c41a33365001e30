import assert from "node:assert/strict";
import test from "node:test";
import { findLine, parseDiff } from "../../../src/piton/web/static/diff.js";
import { stateLabel, timerText } from "../../../src/piton/web/static/format.js";
import { revision } from "../../../src/piton/web/static/line-comments.js";
import { kindOf } from "../../../src/piton/web/static/request-kinds.js";

const { files } = parseDiff(`diff --git a/a b/a
@@ -1,3 +1,5 @@
+}
 kept
-gone
+new
+}
 last
`);
const answers = (request) => kindOf(request).answers.map(({ words }) => words);

test("a comment follows the nearest line with its text, on its own side and in its own file", () => {
  const find = (path, side, number, text) => findLine(files, { path, side, number, text });
  assert.deepEqual([find("a", "new", 2, "}"), find("a", "new", 3, "}")], [1, 4]);
  assert.equal(find("a", "old", 9, "gone"), 2);
  assert.deepEqual([find("a", "new", 2, "gone"), find("b", "new", 2, "kept")], [null, null]);
});

test("a comment whose line is gone quotes that line, and gives no number", () => {
  const line = { path: "a", side: "old", number: 2, text: "  gone" };
  assert.deepEqual(
    revision("Nearly", [
      { line, text: "Keep" },
      { line, text: "Why?", lost: true },
    ]),
    {
      comment: 'Nearly\na, where a line read "gone": Why?',
      lines: [{ file: "a", line: 2, text: "Keep", removed: true }],
    },
  );
});

test("Revise is offered only if an agent would get it, and Overrule only for a verdict", () => {
  const makers = { revise_to: ["write"] };
  assert.deepEqual(answers({ reason: "approval", ...makers }), ["Deny", "Revise", "Approve"]);
  assert.deepEqual(answers({ reason: "approval", revise_to: [] }), ["Deny", "Approve"]);
  assert.deepEqual(answers({ reason: "verdict", ...makers }), ["Overrule", "Revise", "Send"]);
  assert.deepEqual(answers({ reason: "refused", ...makers }), ["Revise"]);
  assert.deepEqual(answers({ reason: "refused", may_overrule: true }), ["Overrule"]);
});

test("a timer never counts below zero, and a partial run says so once", () => {
  assert.equal(timerText(1090, true, 1000), "checks again in 1m30s");
  assert.equal(timerText(900, true, 1000), "due to check again");
  assert.doesNotMatch(timerText(900, false, 1000), /, in /);
  const run = { state: "COMPLETE", reason: "partial", only: ["a"] };
  assert.equal(stateLabel(run), "Complete · partial");
});
