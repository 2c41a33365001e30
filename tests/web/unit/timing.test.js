import assert from "node:assert/strict";
import test from "node:test";
import { throttled } from "../../../src/piton/web/static/api.js";
import { timeScale } from "../../../src/piton/web/static/time-scale.js";

test("work with no gap is drawn to scale", () => {
  const scale = timeScale([
    { start: 0, end: 10 },
    { start: 10, end: 40 },
  ]);
  assert.deepEqual(scale.place(10, 40), { left: "25.00%", width: "75.00%" });
  assert.ok(Math.abs(scale.timeAt(0.5) - 20) < 0.02);
});

test("a night's wait does not hide the work around it", () => {
  const scale = timeScale([
    { start: 0, end: 10 },
    { start: 10, end: 30_000, waiting: true },
    { start: 30_000, end: 30_010 },
  ]);
  assert.deepEqual(scale.gaps, [[10, 30_000]]);
  assert.ok(parseFloat(scale.place(0, 10).width) > 40);
});

test("calls during throttled work make it run once more", async () => {
  let runs = 0;
  const call = throttled(async () => runs++);
  await Promise.all([call(), call(), call()]);
  assert.equal(runs, 2);
});
