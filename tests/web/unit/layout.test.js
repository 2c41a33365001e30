import assert from "node:assert/strict";
import test from "node:test";
import { arrange } from "../../../src/piton/web/static/layout.js";

// Browsers have this, but Node only since version 21.
Map.groupBy ??= (items, keyOf) =>
  items.reduce(
    (groups, one) => groups.set(keyOf(one), [...(groups.get(keyOf(one)) ?? []), one]),
    new Map(),
  );

const box = (id, wave, needs = [], rest = {}) => ({ id, wave, needs, back: [], cells: 0, ...rest });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const fan = [
  box("top", 0),
  ...times(40, (i) => box(`w${i}`, 1, ["top"])),
  box("map", 1, ["top"], { cells: 300 }),
  box("end", 2, ["w0", "map"], { back: ["top"] }),
];
const nested = [box("a", 0), box("inner", 1, ["a"], { inner: fan }), box("z", 2, ["inner", "a"])];
const chain = times(170, (i) => box(`c${i}`, i, i ? [`c${i - 1}`] : []));
const mesh = times(400, (i) => {
  const wave = Math.floor(i / 50);
  return box(`m${i}`, wave, wave ? [`m${i - 50}`, `m${wave * 50 - 1}`] : []);
});

for (const [name, shape] of Object.entries({ fan, nested, chain, mesh })) {
  test(`${name}: no two boxes overlap, and each lies below its needs`, () => {
    const { boxes } = arrange(shape);
    assert.equal(boxes.length, shape.length);
    const before = (a, b) => a.x + a.width <= b.x || a.y + a.height <= b.y;
    for (const a of boxes)
      assert.ok(
        boxes.every((b) => a === b || before(a, b) || before(b, a)),
        a.id,
      );
    const top = new Map(boxes.map(({ id, y }) => [id, y]));
    for (const { id, needs } of shape)
      assert.ok(
        needs.every((need) => top.get(need) < top.get(id)),
        id,
      );
  });
}

test("a loop's edge points upwards, and a dense graph has no edges", () => {
  const { points } = arrange(fan).edges.find((edge) => edge.back);
  assert.ok(points[0].y > points.at(-1).y);
  assert.deepEqual(arrange(mesh).edges, []);
});
