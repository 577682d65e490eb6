// `make bench-ui`: the first load's size, and how long a huge graph takes to zoom and hover.
import type { Page } from "@playwright/test";
import { ROW_HEIGHT } from "../src/flame/layout";
import { expect, graph, settled, test } from "./support/fixtures";
import type { Sample } from "./support/otlp";

const NODES = 100_000;
const ROUNDS = 40;
const ROWS = 12;

/** Repeatable numbers from 0 to 1. */
function randomNumbers(): () => number {
  let state = 1;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** A tree of exactly NODES frames, each with up to six children of uneven weight. */
function samples(): Sample[] {
  const random = randomNumbers();
  const all: Sample[] = [];
  const grow = (stack: string[], size: number) => {
    if (size === 1) all.push({ stack, value: Math.ceil(1e7 / (random() + 0.01)) });
    const first = Math.floor(random() * 5000);
    for (let child = 0, left = size - 1; left > 0; child++) {
      const share = child === 5 ? left : Math.ceil(left * random());
      const id = first + child;
      grow([...stack, `example.com/app/package${id % 97}.(*Type${id % 13}).method${id}`], share);
      left -= share;
    }
  };
  grow(["main.main"], NODES);
  return all;
}

/** An event of Chromium's trace. `ts` is the clock and `tts` its thread's CPU time, in µs. */
interface Mark {
  name: string;
  ts: number;
  tts?: number;
  args?: { data?: { message?: string } };
}

/** Sends events, and marks in the trace when each began and when the page had drawn its effect. */
function sendEvents(page: Page, type: "click" | "mousemove", points: [number, number][]) {
  return graph(page).evaluate(
    async (canvas: HTMLCanvasElement, given) => {
      const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 20)));
      const shown = () => location.hash + document.querySelector(".tooltip")?.textContent;
      const time = async (event: Event) => {
        do await frame();
        while (document.querySelector("[aria-busy=true]"));
        const before = shown();
        console.timeStamp("began");
        canvas.dispatchEvent(event);
        // Preact renders in a microtask. The rest forces what the browser would do for a frame.
        for (let turn = 0; turn < 10; turn++) await null;
        document.body.getBoundingClientRect();
        if (given.type === "click") canvas.getContext("2d")?.getImageData(0, 0, 1, 1);
        if (shown() !== before) console.timeStamp("drawn");
        return shown() !== before;
      };
      for (const [across, y] of given.points) {
        const { left, top, width } = canvas.getBoundingClientRect();
        const at = { clientX: left + across * width, clientY: top + y };
        if ((await time(new MouseEvent(given.type, at))) && given.type === "click")
          await time(new KeyboardEvent("keydown", { key: "Escape" }));
      }
    },
    { type, points },
  );
}

/** Reports the page's CPU time beside the clock's, which also counts the wait for a free core. */
async function measure(what: string, page: Page, act: () => Promise<void>) {
  const browser = page.context().browser();
  await browser?.startTracing(page, { categories: ["devtools.timeline"] });
  await act();
  const events: Mark[] = JSON.parse(String(await browser?.stopTracing())).traceEvents;
  const marks = events.filter(({ name }) => name === "TimeStamp").sort((a, b) => a.ts - b.ts);
  const summary = (clock: "ts" | "tts") => {
    const times = marks
      .flatMap((mark, i) =>
        mark.args?.data?.message === "drawn"
          ? [(Number(mark[clock]) - Number(marks[i - 1]?.[clock])) / 1000]
          : [],
      )
      .sort((a, b) => a - b);
    expect(times.filter(Number.isFinite).length).toBeGreaterThan(ROUNDS / 2);
    const at = (part: number) => times[Math.floor((times.length - 1) * part)]?.toFixed(1);
    return `median ${at(0.5)} ms, p95 ${at(0.95)} ms, of ${times.length}`;
  };
  console.log(`${what}\n  CPU:   ${summary("tts")}\n  clock: ${summary("ts")}`);
}

test("the first load", async ({ page, open }) => {
  await open();
  await settled(page);
  const loads = await page.evaluate(() =>
    (performance.getEntries() as PerformanceResourceTiming[])
      .filter(({ transferSize }) => transferSize)
      .map(({ name, transferSize }) => ({ isQuery: name.includes("Service/"), transferSize })),
  );
  const kilobytes = (queries: boolean) =>
    loads.reduce((sum, load) => sum + (load.isQuery === queries ? load.transferSize : 0), 0) / 1000;
  const [app, answers] = [false, true].map((queries) => kilobytes(queries).toFixed(1));
  console.log(`First load, as sent: ${app} KB, and ${answers} KB of answers to queries`);
  expect(kilobytes(false)).toBeLessThan(200);
});

test("a graph of 100,000 nodes", async ({ page, launch }) => {
  const server = await launch("--memory-limit", "2GiB");
  await server.push([{ service: "huge", time: Date.now() - 60_000, samples: samples() }]);
  const reply = page.waitForResponse("**/GetFlameGraph");
  await page.goto(`${server.url}/#/explore?service=huge&nodes=131072`);
  expect((await (await reply).json()).graph.name.length).toBe(NODES + 1);
  await settled(page);
  const random = randomNumbers();
  const points = Array.from({ length: ROUNDS }, (): [number, number] => [
    random(),
    (1 + random() * ROWS) * ROW_HEIGHT,
  ]);
  await measure("Hover", page, () => sendEvents(page, "mousemove", points));
  await measure("Zoom in or out", page, () => sendEvents(page, "click", points));
});
