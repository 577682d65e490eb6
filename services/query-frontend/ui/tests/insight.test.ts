// Findings, release marks, cost and leaks. The figures follow from support/fleet.ts.
import { button, expect, expectRows, link, table, test, total } from "./support/fixtures";
import { fleet, NOW } from "./support/fleet";

const COUPON = "shop/pricing.validateCoupon";

test("a finding is on the first screen unasked, and opens its diff", async ({
  page,
  open,
  launch,
}, info) => {
  // The background pass goes by the server's clock.
  const later = Date.now() - NOW;
  const server = await launch("--regression-interval", "200ms");
  const checkout = fleet().filter(({ service, heap }) => service === "checkout" && !heap);
  await server.push(checkout.map((profile) => ({ ...profile, time: profile.time + later })));
  await page.addInitScript(`Date.now = () => ${NOW + later}`);
  await open("services", server);
  const recent = table(page, "Costlier this week");
  await expect(async () => {
    await button(page, "Refresh").click();
    await expect(recent).toBeVisible({ timeout: 2000 });
  }).toPass({ timeout: 120_000 });
  await expect(recent.locator("tbody tr")).toHaveText([/checkout, 1.10.0 after 1.9.0\+33\.3%/]);
  await page.screenshot({ path: info.outputPath("first-screen.png") });

  await link(page, "Findings").click();
  await table(page, "Found in the background").getByRole("link").click();
  await expect(page.getByLabel("Before selector")).toHaveValue('{version="1.9.0"}');
  await expect(page.getByLabel("After selector")).toHaveValue('{version="1.10.0"}');
  await expect(table(page, "Grew").locator("tbody tr")).toHaveText([/\+2\d\.\d pts/]);
  await page.screenshot({ path: info.outputPath("diff.png") });
});

test("a service is examined when it is chosen", async ({ page, open }) => {
  await open("findings");
  await expect(page.getByText("The background pass has found nothing")).toBeVisible();
  await page.getByLabel("Service", { exact: true }).selectOption("billing");
  await expect(page.getByText("No regressions in this range")).toBeVisible();
  await page.getByLabel("Service", { exact: true }).selectOption("checkout");
  await table(page, "In this range").getByText(COUPON).click();
  await expect(total(page.getByRole("region", { name: "Before" }))).toHaveText(/^3(\.0\d)? cores/);
  await expectRows(table(page, "Grew"), [[COUPON, "3.3%", "27.5%", "+24.2 pts +725%"]]);
});

test("a release is marked where it began", async ({ page, open }) => {
  await open("explore?service=checkout&tab=history&function=runtime.mallocgc");
  await expect(page.locator(".release")).toHaveText(["1.10.0", "1.10.0"]);
  const [chart, mark] = [page.locator(".u-over").first(), page.locator(".release").first()];
  const [whole, line] = [await chart.boundingBox(), await mark.boundingBox()];
  expect(((line?.x ?? 0) - (whole?.x ?? 0)) / (whole?.width ?? 1)).toBeCloseTo(0.5, 2);
  await page.getByLabel("Service", { exact: true }).selectOption("search");
  await expect(page.locator(".release")).toHaveCount(0);
  await open("compare?service=checkout");
  await expect(page.getByRole("region", { name: "After" }).locator(".release")).toHaveCount(1);
  await expect(page.getByRole("region", { name: "Before" }).locator(".release")).toHaveCount(0);
});

test("cost goes from services to libraries, at the prices given", async ({ page, open }) => {
  await open("cost");
  await expectRows(table(page, "Costs"), [
    ["checkout", "3.5 cores 38.2%", "", "+16.7%", "512 MiB"],
  ]);
  await button(page, "Prices").click();
  await page.getByLabel("A core for an hour").fill("0.04");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await expect(table(page, "Costs").locator("tbody tr").first()).toContainText("102.20 USD");
  await link(page, "checkout").click();
  await expect(page.getByRole("list", { name: "Where the CPU goes" }).locator("li")).toHaveText([
    "6.9% own code",
    "73.4% libraries",
    "19.7% garbage collector and runtime",
  ]);
  await expectRows(table(page, "Costs"), [
    ["crypto/bigmod", "21.02 USD", "0.72 cores 20.6%", "", "0%", "–"],
  ]);
  await page.getByLabel("By", { exact: true }).selectOption("Label region");
  await expect(table(page, "Costs").getByRole("rowheader")).toHaveText(["eu", "us", "(none)"]);
  await open("cost?core_price=cheap");
  await expect(page.getByRole("alert")).toContainText("A price is from 0");
});

test("a leak is listed, and opens its diff", async ({ page, open }) => {
  await open("leaks");
  await expectRows(table(page, "Leaks"), [
    ["main.track gateway", "+24 MiB Live heap", "", "46 MiB after 115 minutes", "1 of 1"],
  ]);
  await expect(table(page, "Leaks").locator("tbody tr")).toHaveCount(1);
  await link(page, "main.track").click();
  await expect(table(page, "Grew").locator("tbody tr")).toHaveText([/^main.track.*\+3\d.* MiB/]);
  await open("leaks?service=billing");
  await expect(page.getByText("No leaks")).toBeVisible();
  await open("leaks?service=mailer");
  await expect(page.getByText("Too little data to tell")).toBeVisible();
});
