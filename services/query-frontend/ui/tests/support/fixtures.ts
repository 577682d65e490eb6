import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { ROW_HEIGHT } from "../../src/flame/layout";
import { fleet, NOW } from "./fleet";
import { Server } from "./server";

interface ForEachTest {
  /** Starts another server, which ends with the test. */
  launch: (...flags: string[]) => Promise<Server>;
  /** Opens a place, such as `explore?service=checkout`, with the browser's clock at NOW. */
  open: (place?: string, server?: Server) => Promise<void>;
}

interface ForAllTests {
  /** Holds the fleet. A test that adds to it keeps to a day and a service of its own. */
  server: Server;
}

export const test = base.extend<ForEachTest, ForAllTests>({
  server: [
    async ({ browserName: _ }, use) => {
      const server = new Server(["--trace-url", "https://traces.example/{trace_id}?s={span_id}"]);
      try {
        await (await server.ready()).push(fleet());
        await use(server);
      } finally {
        await server.stop();
      }
    },
    { scope: "worker" },
  ],

  launch: async ({ browserName: _ }, use) => {
    const servers: Server[] = [];
    await use((...flags) => {
      const server = new Server(flags);
      servers.push(server);
      return server.ready();
    });
    await Promise.all(servers.map((server) => server.stop()));
  },

  // A test also fails on an exception, a breach of the policy, or a request that leaves loopback.
  open: async ({ page, server }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("console", (message) => {
      if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url())) faults.push(request.url());
    });
    await page.addInitScript(`Date.now = () => ${NOW}`);
    await use(async (place = "", other = server) => {
      await page.goto(`${other.url}/#/${place}`);
    });
    expect(faults).toEqual([]);
  },
});

export { expect };

export const table = (page: Page, name: string) => page.getByRole("table", { name, exact: true });
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true });
export const total = (within: Page | Locator) => within.getByRole("status", { name: "Total" });

/** Waits until a table begins with these rows, each given as the text of its cells. */
export async function expectRows(of: Locator, rows: string[][]) {
  const read = () =>
    of
      .locator("tbody tr")
      .evaluateAll((all) =>
        all.map((row) => [...row.children].map((cell) => cell.textContent?.trim() ?? "")),
      );
  await expect.poll(async () => (await read()).slice(0, rows.length)).toEqual(rows);
}

/** Waits until nothing on the page is loading. */
export async function settled(page: Page) {
  await expect(page.locator("main > *").first()).toBeVisible();
  await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
}

export const graph = (page: Page) => page.locator(".flame canvas").first();

/** The point of a flame graph that is `across` of the way along a row. */
export async function frameAt(page: Page, row: number, across: number) {
  await settled(page);
  const width = (await graph(page).boundingBox())?.width ?? 0;
  return { position: { x: width * across, y: (row + 0.5) * ROW_HEIGHT } };
}

export async function dragOverChart(page: Page, from: number, to: number) {
  await settled(page);
  const box = await page.locator(".u-over").first().boundingBox();
  if (!box) throw new Error("there is no chart");
  await page.mouse.move(box.x + box.width * from, box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * to, box.y + 20, { steps: 3 });
  await page.mouse.up();
}
