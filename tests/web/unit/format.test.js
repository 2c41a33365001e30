import assert from "node:assert/strict";
import test from "node:test";
import { escapeControls } from "../../../src/piton/web/static/dom.js";
import * as format from "../../../src/piton/web/static/format.js";
import { link } from "../../../src/piton/web/static/route.js";

test("a duration rounds up into the next unit, and is never negative", () => {
  const shown = [-3, 59.94, 59.95, 3599.6, 7380].map(format.duration);
  assert.deepEqual(shown, ["0.0s", "59.9s", "1m00s", "1h00m", "2h03m"]);
});

test("sizes take the largest unit that fits", () => {
  assert.deepEqual([0, 1023, 1536, 2 ** 40].map(format.bytes), [
    "0 B",
    "1023 B",
    "1.5 KiB",
    "1024.0 GiB",
  ]);
});

test("a cost that an agent did not report is never shown as zero", () => {
  assert.equal(format.spent({ cost_known: true, cost_usd: 0.004 }), "$0.0040");
  assert.equal(format.spent({ cost_known: false, cost_usd: 2 }), "at least $2.00");
  assert.equal(format.spent({ cost_known: false, cost_usd: 0 }), "unknown");
});

test("a state names its reason only where that adds something", () => {
  assert.equal(format.stateLabel({ state: "BLOCKED", reason: "budget" }), "Blocked · budget");
  assert.equal(format.stateLabel({ state: "FAILED", reason: "node_failed" }), "Failed");
  assert.equal(format.stateLabel({ state: "NEEDS_APPROVAL" }), "Needs approval");
});

test("progress counts every ended status", () => {
  assert.deepEqual(format.progress({ passed: 2, skipped: 1, cancelled: 1, running: 3 }), [4, 7]);
});

test("only a running node's time grows with the clock", () => {
  assert.equal(format.elapsed({ status: "running", started_at: 10 }, 15), "5.0s");
  assert.equal(format.elapsed({ status: "passed", started_at: 10, ended_at: 12 }, 15), "2.0s");
  assert.equal(format.elapsed({ status: "pending" }, 15), "");
});

test("control characters are spelled out, and line ends and tabs are kept", () => {
  assert.equal(escapeControls("a\r\n\tb\x1b\u202e\r"), "a\n\tb\\x1b\\u202e\\x0d");
});

test("a link leaves out what is empty, and quotes the rest", () => {
  assert.equal(link({ run: "r", tab: null, node: "a[x&y]" }), "#run=r&node=a%5Bx%26y%5D");
});
