// `make bench-ui`: the first load's size, and how long a huge graph takes to zoom and hover.
import type { Page } from "@playwright/test";
import { ROW_HEIGHT } from "../src/flame/layout";
import { expect, graph, settled, test } from "./support/fixtures";
import type { Sample } from "./support/otlp";

const NODES = 100_000;
const ROUNDS = 100;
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

/** From an event until the page has rendered, laid out and rasterised the canvas, in ms. */
function timeEvents(page: Page, type: "click" | "mousemove", points: [number, number][]) {
  return graph(page).evaluate(
    async (canvas: HTMLCanvasElement, given) => {
      const idle = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 30)));
      const shown = () => location.hash + document.querySelector(".tooltip")?.textContent;
      const times: number[] = [];
      const time = async (act: () => void) => {
        await idle();
        const before = shown();
        const start = performance.now();
        act();
        // Preact renders in a microtask.
        for (let turn = 0; turn < 10; turn++) await null;
        document.body.getBoundingClientRect();
        if (given.type === "click") canvas.getContext("2d")?.getImageData(0, 0, 1, 1);
        const took = performance.now() - start;
        if (shown() !== before) times.push(took);
      };
      for (const [across, y] of given.points) {
        const { left, top, width } = canvas.getBoundingClientRect();
        const at = { clientX: left + across * width, clientY: top + y };
        await time(() => canvas.dispatchEvent(new MouseEvent(given.type, at)));
        if (given.type === "click")
          await time(() => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" })));
      }
      return times.sort((a, b) => a - b);
    },
    { type, points },
  );
}

function report(what: string, times: number[]) {
  expect(times.length).toBeGreaterThan(ROUNDS / 2);
  const at = (part: number) => `${times[Math.floor((times.length - 1) * part)]?.toFixed(1)} ms`;
  console.log(`${what}: median ${at(0.5)}, p95 ${at(0.95)}, most ${at(1)} (${times.length} times)`);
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
  report("Hover", await timeEvents(page, "mousemove", points));
  report("Zoom in or out", await timeEvents(page, "click", points));
});
