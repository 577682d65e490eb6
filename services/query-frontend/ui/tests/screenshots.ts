// Every screen, in both themes and at two widths, for a person to look at.
import type { Page } from "@playwright/test";
import { button, expect, frameAt, graph, settled, test } from "./support/fixtures";

const CHECKOUT = "explore?service=checkout";
const MALLOC = "function=runtime.mallocgc";
const FOLDER = "../../../build/screenshots";

const SHOTS: [name: string, place: string, act?: (page: Page) => Promise<unknown>][] = [
  ["services", "services"],
  [
    "explore",
    `${CHECKOUT}&split=version&function=regexp/syntax.Parse`,
    async (page) => graph(page).hover(await frameAt(page, 7, 0.5)),
  ],
  [
    "spike",
    "explore?service=search&part=2025-03-31T09:40Z_2025-03-31T09:44Z&search=merge",
    (page) => page.getByRole("combobox", { name: "Label selector" }).click(),
  ],
  ["calls", `${CHECKOUT}&tab=calls&${MALLOC}`, (page) => button(page, "Export").click()],
  ["call-graph", `${CHECKOUT}&tab=graph&${MALLOC}`],
  ["lines", "explore?service=payments&tab=lines&function=main.sign"],
  ["history", `${CHECKOUT}&tab=history&${MALLOC}`, (page) => button(page, "Settings").click()],
  ["timeline", "explore?service=payments&tab=timeline&from=now-10m&to=now-9m"],
  ["spans", "explore?service=payments&tab=spans", (page) => page.getByLabel("Time range").click()],
  ["compare", "compare?service=checkout&from=now-30m"],
  ["search", "search?search=json"],
  ["findings", "findings?service=checkout"],
  ["cost", "cost?core_price=0.04&gib_price=0.005"],
  ["cost-libraries", "cost?service=checkout"],
  ["leaks", "leaks"],
  ["files", "files"],
  ["status", "status"],
  ["setup", "setup"],
  ["empty", "explore?service=chekout&hide=runtime"],
  ["error", `${CHECKOUT}&selector=region==`],
];

for (const width of [1366, 390])
  test(`at ${width} pixels`, async ({ page, open, server, request }) => {
    test.slow();
    await request.post(`${server.url}/ingest?name=legacy&format=pprof`, { data: "junk" });
    await request.post(`${server.url}/flarestack.v1.QueryService/UploadFile`, {
      data: { name: "before.folded", data: btoa("main;work 3\n") },
    });
    await page.setViewportSize({ width, height: width > 1000 ? 768 : 1100 });
    for (const [name, place, act] of SHOTS) {
      await open(place);
      await settled(page);
      await act?.(page);
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
        await page.screenshot({ path: `${FOLDER}/${name}-${colorScheme}-${width}.png` });
      }
      await page.keyboard.press("Escape");
    }
  });
