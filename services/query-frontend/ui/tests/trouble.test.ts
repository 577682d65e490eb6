// Odd data, mistakes, and a slow or absent server.
import type { Route } from "@playwright/test";
import {
  button,
  expect,
  expectRows,
  frameAt,
  graph,
  link,
  settled,
  table,
  test,
  total,
} from "./support/fixtures";

const during = (day: string) => `from=${day}T00:00Z&to=${day}T01:00Z`;

test("names and labels stay text on every screen", async ({ page, open, server }) => {
  const odd = `<b id="markup">a&amp;"'\\{$&}#?%20 (*é</b>`;
  const time = Date.parse("2024-01-01T00:30Z");
  const samples = [{ stack: ["__proto__", odd], value: 3600e9 }];
  await server.push([
    { service: odd, time, labels: { team: odd }, samples },
    { service: odd, time, labels: { team: "plain" }, samples },
  ]);
  await open(`services?${during("2024-01-01")}`);
  await link(page, odd).click();
  await page.getByLabel("Split by").selectOption("team");
  await page.getByRole("listitem").getByRole("link", { name: odd }).click();
  await expect(total(page)).toHaveText("1 core 1 h in all");
  await graph(page).click(await frameAt(page, 2, 0.5));
  await page.reload();
  await button(page, "Focus").click();
  await expectRows(table(page, "Functions"), [[odd, "1 h 100%", "1 h 100%"]]);
  for (const next of ["Callers and callees", "Call graph", "Lines", "In all services", "Status"]) {
    await link(page, next).click();
    await settled(page);
    await expect(page.locator("main")).toContainText('<b id="markup">');
    await expect(page.locator("#markup, [role=alert]")).toHaveCount(0);
  }
});

test("deep stacks, long names and huge values are shown right", async ({ page, open, server }) => {
  const long = `start_${"x".repeat(4990)}_end`;
  const stack = [...Array.from({ length: 999 }, (_, i) => `frame${i + 1}`), long];
  const samples = [{ stack, value: 2n ** 53n + 1n }];
  await server.push([{ service: "extreme", time: Date.parse("2024-01-02T00:30Z"), samples }]);
  await open(`explore?service=extreme&${during("2024-01-02")}`);
  const exact = "9,007,199,254,740,993 nanoseconds";
  await expect(total(page)).toHaveAttribute("title", exact);
  await expect(table(page, "Functions").getByRole("cell").first()).toHaveAttribute("title", exact);

  await settled(page);
  await page.locator(".flame-scroller").evaluate((element) => element.scrollTo(0, 1e6));
  const height = (await graph(page).boundingBox())?.height ?? 0;
  expect(height).toBeLessThan(768);
  const bottom = { position: { x: 100, y: height - 10 } };
  await graph(page).hover(bottom);
  await expect(page.getByRole("tooltip")).toContainText(/^start_x+…x+_end/);
  await expect(page.getByRole("tooltip")).toContainText(exact);

  await graph(page).click(bottom);
  await page.reload();
  await expect(page.getByLabel("Frames further up")).toContainText("996 more");
  await expect(table(page, "Functions")).toContainText("In the zoomed stacks");
  for (const width of [1366, 390]) {
    await page.setViewportSize({ width, height: 768 });
    await expect
      .poll(() => page.evaluate(() => document.documentElement.scrollWidth))
      .toBeLessThanOrEqual(width);
  }
});

test("a late reply does not replace a newer one", async ({ page, open }) => {
  // Aborting would hide the race, so this browser cannot.
  await page.addInitScript(() => {
    const real = fetch;
    globalThis.fetch = (address, options) => real(address, { ...options, signal: null });
  });
  const held: Route[] = [];
  await page.route("**/GetFlameGraph", (route) =>
    route.request().postData()?.includes("gateway") ? held.push(route) : route.continue(),
  );
  await open("explore?service=gateway");
  await expect(page.getByText("Loading…").first()).toBeVisible();
  await expect.poll(() => held.length).toBe(1);
  await page.getByLabel("Service", { exact: true }).selectOption("billing");
  await expect(total(page)).toContainText("0.5 cores");

  const late = page.waitForEvent("requestfinished", (request) => request === held[0]?.request());
  await held[0]?.continue();
  await late;
  await graph(page).hover(await frameAt(page, 1, 0.5));
  await expect(page.getByRole("tooltip")).toContainText("main.invoice");
  await expect(total(page)).toContainText("0.5 cores");
});

test("mistakes and failures say what to do next", async ({ page, open }) => {
  await open("explore?service=biling");
  await link(page, "billing").click();
  await expect(total(page)).toContainText("0.5 cores");

  await page.getByLabel("Label selector").fill("region==");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("column");

  await open("explore?service=billing&from=yesterday");
  await link(page, "Start over").click();
  await expect(total(page)).toContainText("0.5 cores");

  await open("explore?service=billing&from=2020-01-01&to=2020-01-02");
  await link(page, "Show the latest profiles").click();
  await expect(total(page)).toContainText("0.5 cores");

  await page.route("**/ListServices", (route) => route.abort(), { times: 1 });
  await link(page, "Services").click();
  await expect(page.getByRole("alert")).toContainText("cannot be reached");
  await button(page, "Try again").click();
  await expect(table(page, "Services")).toContainText("checkout");
});
