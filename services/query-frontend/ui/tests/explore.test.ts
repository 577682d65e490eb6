import { readFile } from "node:fs/promises";
import type { Page } from "@playwright/test";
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
import { MINUTE, NOW, SPAN, TRACE } from "./support/fleet";

const DAY = 24 * 60 * MINUTE;

async function exported(page: Page, format: RegExp): Promise<string> {
  await button(page, "Export").click();
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: format }).click();
  return readFile(await (await download).path(), "utf8");
}

test("the graph and the table share their zoom and search", async ({ page, open }) => {
  await open("explore?service=gateway");
  const crumbs = page.getByRole("navigation", { name: "Zoom" });
  await graph(page).click(await frameAt(page, 3, 0.9));
  await expect(crumbs.getByRole("button").last()).toHaveText("json.Unmarshal");
  await expectRows(table(page, "Functions"), [
    ["encoding/json.(*decodeState).object", "18 min 25.0%", "18 min 25.0%"],
  ]);
  await page.reload();
  await graph(page).hover(await frameAt(page, 1, 0.1));
  await expect(page.getByRole("tooltip")).toContainText("encoding/json.(*decodeState).object");

  await crumbs.getByRole("button", { name: "all" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("(*conn).H");
  await expect(page.getByLabel("Matched")).toHaveText("75.0% matched, 54 min");
  await expect(table(page, "Functions").getByRole("rowheader")).toHaveText([/Handshake/]);

  await button(page, "Invert").click();
  await graph(page).focus();
  await settled(page);
  await page.keyboard.press("ArrowDown");
  await expect(page.getByRole("tooltip")).toContainText("crypto/tls.(*Conn).Handshake");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  await expect(crumbs.getByRole("button").last()).toHaveText("json.(*decodeState).object");
  await page.keyboard.press("Escape");
  await expect(crumbs.getByRole("button")).toHaveText(["all"]);
});

test("a zoom fetches the frames that were too small to load", async ({ page, open }) => {
  await open("explore?service=checkout&nodes=6&zoom=runtime.gcBgMarkWorker");
  await expect(async () => {
    await graph(page).hover({ ...(await frameAt(page, 3, 0.1)), timeout: 2000 });
    await expect(page.getByRole("tooltip")).toContainText("runtime.findObject", { timeout: 2000 });
  }).toPass();
});

test("a zoom gives way where the selection lacks its frames", async ({ page, open }) => {
  await open("explore?service=billing&zoom=main.invoice&zoom=absent");
  await expectRows(table(page, "Functions"), [["pdf.render", "24 min 80.0%", "24 min 80.0%"]]);
  await expect(page).toHaveURL(/zoom=main.invoice$/);
});

test("labels complete, filter and split", async ({ page, open }) => {
  await open("explore?service=checkout");
  await page.getByLabel("Split by").selectOption("region");
  await expect(page.getByRole("list", { name: "Values of region" }).locator("li")).toHaveText([
    /^eu2\.6[23] cores75\.0%/,
    /^us0\.875 cores25\.0%/,
  ]);
  const selector = page.getByLabel("Label selector");
  const suggestions = page.getByRole("listbox").getByRole("option");
  await selector.pressSequentially("reg");
  await expect(suggestions).toHaveText(["region"]);
  await selector.press("Tab");
  await expect(suggestions).toHaveText(["eu", "us"]);
  await suggestions.last().click();
  await expect(selector).toHaveValue('{region="us"}');
  await expect(total(page)).toContainText("0.875 cores");
});

test("one function's lines, history, calls, threads and spans", async ({ page, open }) => {
  await open("explore?service=payments&tab=lines");
  await button(page, "main.sign").click();
  await expectRows(table(page, "Lines"), [
    ["main.go", "41", "3 s 75.0%", "3 s 75.0%"],
    ["main.go", "57", "1 s 25.0%", "1 s 25.0%"],
  ]);
  await link(page, "History").click();
  await expect(page.getByText("Total, 0.00111 cores")).toBeVisible();
  await link(page, "Call graph").click();
  await expect(page.locator(".call title")).toHaveText(["main.charge → main.sign: 4 s, 66.7%"]);

  await button(page, "Unselect").click();
  await link(page, "Timeline").click();
  await expectRows(table(page, "Timeline"), [
    ["Thread 7", "", "4 s"],
    ["Thread 8", "", "2 s"],
  ]);
  await link(page, "Spans").click();
  const address = `https://traces.example/${TRACE}?s=${SPAN}`;
  await expect(link(page, "Open trace").first()).toHaveAttribute("href", address);
  await link(page, SPAN).click();
  await expect(total(page)).toContainText("4 s in all");
});

test("a timeline shows samples whose profile began before the range", async ({ page, open }) => {
  const start = NOW - 10 * MINUTE;
  await open(`explore?service=payments&tab=timeline&from=${start + 10_000}&to=${start + 25_000}`);
  await settled(page);
  await expectRows(table(page, "Timeline"), [
    ["Thread 8", "", "2 s"],
    ["Thread 7", "", "1 s"],
  ]);
});

test("a comparison's SVG is normalised as the screen is", async ({ page, open }) => {
  // Ten minutes against twenty, under the same load.
  const ranges = "from=now-20m&to=now&base_from=now-30m&base_to=now-20m";
  const rootFill = async () =>
    /<\/title><rect [^>]*fill="(#\w+)"/.exec(await exported(page, /SVG/))?.[1];
  await open(`compare?service=gateway&${ranges}`);
  await settled(page);
  expect(await rootFill()).toBe("#e4e4e4");
  await open(`compare?service=gateway&${ranges}&normalize=absolute`);
  await settled(page);
  expect(await rootFill()).toBe("#eab386");
});

test("an export holds exactly the hour, filter and zoom on screen", async ({
  page,
  open,
  server,
}) => {
  const from = NOW - 3 * DAY;
  const values = { [from - 1]: 1, [from]: 20, [from + 60 * MINUTE - 1]: 300, [NOW - DAY]: 4000 };
  await server.push(
    Object.entries({ ...values, [from + 60 * MINUTE]: 50000 }).map(([time, value]) => ({
      service: "archive",
      time: Number(time),
      samples: ["a;b;b;noise;c", "a;d"].map((stack) => ({ stack: stack.split(";"), value })),
    })),
  );
  await open("explore?service=archive&hide=noise&zoom=a&zoom=b");
  await page.getByLabel("Time range").click();
  await page.getByLabel("From").fill("2025-03-28 15:30");
  await page.getByLabel("To", { exact: true }).fill("2025-03-28 16:30");
  await button(page, "Apply").click();
  await expect(total(page)).toContainText("640 ns in all");
  expect(await exported(page, /^Folded/)).toBe("a;b;b;c 320\n");
  await button(page, "Fold recursion").click();
  expect(await exported(page, /^Folded/)).toBe("a;b;c 320\na;d 320\n");
});

test("the presets find a day, a week and a month earlier", async ({ page, open, server }) => {
  const days = { "03-30": 2, "03-29": 3, "03-23": 4, "02-28": 5 };
  await server.push(
    Object.entries(days).map(([day, cores]) => ({
      service: "calendar",
      time: Date.parse(`2025-${day}T05:00Z`),
      samples: [{ stack: ["=work"], value: cores * 3600e9 }],
    })),
  );
  await open("compare?service=calendar&from=2025-03-30T05:00Z&to=2025-03-30T06:00Z");
  await expect(page.getByText("“Before” is empty")).toBeVisible();
  for (const [preset, cores] of Object.entries({ day: 3, week: 4, month: 5 })) {
    await button(page, `A ${preset} earlier`).click();
    await expect(table(page, "Shrank").getByRole("cell").first()).toHaveText(`${cores} cores`);
  }
  await button(page, "Swap sides").click();
  await expectRows(table(page, "Grew"), [["=work", "2 cores", "5 cores", "+3 cores +150%"]]);
  expect(await exported(page, /CSV/)).toContain(
    `"'=work",2,5,3,2,5,3,7200000000000,18000000000000,`,
  );

  await button(page, "Previous version").click();
  await expect(page.getByRole("alert")).toContainText("no version label");
});

test("the previous version is found when it ended before the range", async ({ page, open }) => {
  await open("compare?service=checkout&from=now-15m");
  await button(page, "Previous version").click();
  await expect(page.getByLabel("Before selector")).toHaveValue('{version="1.9.0"}');
  await expect(total(page.getByRole("region", { name: "Before" }))).toHaveText("3 cores");
});
