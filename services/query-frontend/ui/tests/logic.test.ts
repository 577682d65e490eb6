// What needs no browser.
import { expect, test } from "@playwright/test";
import { versionsIn } from "../src/compare/sides";
import { layers } from "../src/explore/layers";
import { layOut } from "../src/flame/layout";
import { Tree } from "../src/flame/tree";
import { formatGrowth, formatPercent, formatValue, ownName, shorten } from "../src/lib/format";
import { formatPlace, parsePlace } from "../src/lib/place";
import { searchMatcher } from "../src/lib/search";
import { typingAt, withLabel } from "../src/lib/selector";
import { parseTime, shiftBack, timeParam, toMs, toNs } from "../src/lib/time";
import { ratesOf } from "../src/parts/steps";

test("numbers round at the edges of their units", () => {
  expect([999, 999.6, 1.5e9, -2e6].map((value) => formatValue(value, "nanoseconds"))).toEqual([
    "999 ns",
    "1 µs",
    "1.5 s",
    "−2 ms",
  ]);
  expect([1000, 1024, 2 ** 63].map((v) => formatValue(v, "bytes"))).toEqual([
    "1,000 B",
    "1 KiB",
    "8 EiB",
  ]);
  expect([0, 1e-5, 0.9996, Number.NaN].map(formatPercent)).toEqual(["0%", "<0.1%", "100%", "–"]);
  expect([formatGrowth(0, 1), formatGrowth(1, 0), formatGrowth(-2, -1)]).toEqual([
    "new",
    "gone",
    "+50.0%",
  ]);
  expect(shorten("😀".repeat(10), 7)).toBe("😀…😀");
});

test("a narrow frame keeps the part of its name that tells most", () => {
  const names = ["http.(*conn).serve.func1.2", "walk.isra.0", "a::sort<b::c>(d)", "libc.so.6+0x7e"];
  expect(names.map(ownName)).toEqual(["serve.func1.2", "walk.isra.0", "sort", "libc.so.6+0x7e"]);
});

test("times are read strictly", () => {
  const read = (text: string) => parseTime(text, 7_200_000, true);
  expect(["now-1h", "60", "1970-01-01 00:01", "1970-01-01T01:01+01:00"].map(read)).toEqual([
    3_600_000, 60_000, 60_000, 60_000,
  ]);
  for (const wrong of ["", "now-1", "now-3h", "2025-02-31", "2025-13-01", "9999-01-01", "1e3"])
    expect(read(wrong), wrong).toBeNaN();
  expect(toMs(toNs(1_743_415_200_001))).toBe(1_743_415_200_001);
  const from = Date.parse("2024-03-31T05:00Z");
  expect(timeParam(shiftBack({ from, to: from + 1 }, "month").from)).toBe("2024-02-29T05:00:00Z");
});

test("an address gives back what was put in it", () => {
  const where = { screen: "explore", search: "a&b=c#?%+ \n", zoom: ["x;y", "", "x;y"] };
  expect(parsePlace(formatPlace(where))).toMatchObject(where);
});

test("selectors are edited and completed around quotes", () => {
  expect(withLabel('{a="x,b=\\"1\\"", b=~"2"}', "b", '"')).toBe('{a="x,b=\\"1\\"", b="\\""}');
  expect(withLabel("", "k8s.pod", "p")).toBe('{"k8s.pod"="p"}');
  expect(withLabel("cpu{a=`x`}", "b", "y")).toBe('cpu{a=`x`, b="y"}');
  const typing = { label: "k.z", prefix: "e", context: '{a="x,y"}', start: 16, end: 20 };
  expect(typingAt('{a="x,y", "k.z"="eu"}', 18)).toMatchObject(typing);
  expect(typingAt('{a="x"}', 7)).toBeUndefined();
});

test("a search is text unless it is between slashes", () => {
  const matching = (search: string) =>
    ["a.B", "axb"].filter(searchMatcher(search) ?? (() => false));
  expect(["A.b", "/a.b/", "/(/"].map(matching)).toEqual([["a.B"], ["axb"], []]);
});

test("frames have the width of their magnitude, and slivers are joined", () => {
  const tree = new Tree({
    names: ["", "a", "other", "other"],
    other: 3,
    name: [0, 1, 1, 1, 2, 3],
    depth: [0, 1, 2, 2, 1, 1],
    self: ["0", "48", "1", "1", "-30", "20"],
  });
  expect(layOut(tree, 0, 100).slice(1)).toEqual([
    [
      { node: 1, x: 0, width: 50 },
      { node: 4, x: 50, width: 30 },
      { node: 5, x: 80, width: 20 },
    ],
    [{ node: -1, x: 0, width: 2 }],
  ]);
  expect([tree.find(["other"]), tree.find(["a", "absent"])]).toEqual([4, 1]);
  expect([tree.lacksDetail(["a"]), tree.lacksDetail(["absent"])]).toEqual([false, true]);
});

test("a call graph with a cycle is laid out without overlaps", () => {
  const edges = ["01", "02", "13", "23", "31", "33"].map(([a, b]) => ({
    from: Number(a),
    to: Number(b),
  }));
  expect(layers(4, edges)).toEqual([
    { row: 0, x: 0.5 },
    { row: 1, x: 0 },
    { row: 1, x: 1 },
    { row: 2, x: 0.5 },
  ]);
});

test("a sliver of a step is not drawn as a spike", () => {
  const steps = { startNs: "0", stepNs: toNs(30_000) };
  expect(ratesOf(["30", "15"], steps, { from: 0, to: 31_000 })).toEqual([1, 0.5]);
});

test("versions go by when they began, then by their numbers", () => {
  const series = Object.entries({ "1.10": "11", abc: "01", "1.9": "11" }).map(([value, ran]) => ({
    labels: [{ value }],
    values: [...ran],
  }));
  const names = versionsIn({ stepNs: toNs(1000), series }).map(({ name }) => name);
  expect(names).toEqual(["1.9", "1.10", "abc"]);
});
