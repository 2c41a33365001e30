import assert from "node:assert/strict";
import test from "node:test";
import { AnsiDecoder } from "../../../src/piton/web/static/ansi.js";
import { parseDiff } from "../../../src/piton/web/static/diff.js";
import { withoutCommands } from "../../../src/piton/web/static/format.js";

const DIFF = String.raw`diff --git a/my b/notes.sql b/my b/notes.sql
index 1111111..2222222 100644
--- a/my b/notes.sql
+++ b/my b/notes.sql
@@ -7,3 +9,3 @@ heading
 kept
--- a comment
+++ counter
 kept too
diff --git "a/\355\225\234\t.png" "b/\355\225\234\t.png"
Binary files differ
diff --git a/old b/much/longer
rename from old
rename to much/longer
[The diff goes on.]
`;

test("a diff is split by file, whatever its paths hold", () => {
  const { files, notes } = parseDiff(DIFF);
  assert.deepEqual(
    files.map((file) => file.path),
    ["my b/notes.sql", "한\t.png", "much/longer"],
  );
  assert.deepEqual(notes, ["[The diff goes on.]"]);
});

test("each line of code knows its side and number, even if it looks like a header", () => {
  const [{ lines, added, removed }] = parseDiff(DIFF).files;
  assert.deepEqual(
    lines.slice(1).map(({ side, number, text }) => `${side} ${number} ${text}`),
    ["new 9 kept", "old 8 -- a comment", "new 10 ++ counter", "new 11 kept too"],
  );
  assert.deepEqual([added, removed], [1, 1]);
});

test("a colour, and a code that is cut in two, carry over to the next part of a log", () => {
  const log = new AnsiDecoder();
  assert.deepEqual(log.decode("a\x1b[1;31mb\x1b["), [
    ["a", ""],
    ["b", "ansi-bold ansi-red"],
  ]);
  assert.deepEqual(log.decode("22mc\r"), [["c", "ansi-red"]]);
  assert.deepEqual(log.decode("\n\x1b[md"), [
    ["\n", "ansi-red"],
    ["d", ""],
  ]);
});

test("other codes are dropped, and none can hide text", () => {
  const pieces = new AnsiDecoder().decode(
    "\x1b]0;title\x07\x1b[2K\x1b[8;48;5;1ma\x1b[38;2;0;200;0mb",
  );
  assert.deepEqual(pieces, [
    ["a", ""],
    ["b", "ansi-green"],
  ]);
});

test("a message loses the sentences that give commands, but never all of them", () => {
  assert.equal(
    withoutCommands("a.txt is in conflict.\n`git show x` shows it. Use --done."),
    "a.txt is in conflict.",
  );
  assert.equal(withoutCommands("Use `piton next`."), "Use `piton next`.");
});
