// What people come to the UI for. The figures follow from support/fleet.ts.
import {
  button,
  dragOverChart,
  expect,
  expectRows,
  frameAt,
  graph,
  link,
  table,
  test,
  total,
} from "./support/fixtures";

test("name the five costliest services and each one's biggest function", async ({ page, open }) => {
  await open();
  await expectRows(table(page, "Services"), [
    ["checkout", "3.5 cores", "", "+16.7%", "512 MiB", "0%", "20.6% crypto/bigmod.(*Nat).Exp"],
    ["search", "2.3 cores", "", "+15.0%", "3 GiB", "0%", "60.9% search/rank.score"],
    ["thumbnails", "1.6 cores", "", "0%", "800 MiB", "−50.0%", "62.5% image/jpeg.Decode"],
    ["gateway", "1.2 cores", "", "0%", "96 MiB", "0%", "75.0% crypto/tls.(*Conn).Handshake"],
    ["billing", "0.5 cores", "", "0%", "200 MiB", "0%", "80.0% pdf.render"],
  ]);

  await page.getByLabel("Type").selectOption("Live heap");
  await expect(table(page, "Services").getByRole("rowheader").first()).toHaveText("search");
});

test("find the function behind a spike", async ({ page, open }) => {
  await open();
  await link(page, "search").click();
  await expect(total(page)).toHaveText("2.3 cores 2.3 h in all");
  await expectRows(table(page, "Functions"), [["search/rank.score", "1.4 h 60.9%", "1.4 h 60.9%"]]);

  await dragOverChart(page, 40.2 / 60, 44.8 / 60);
  await expect(button(page, "2025-03-31 15:10 – 15:15 ×")).toBeVisible();
  await expect(total(page)).toHaveText("5.6 cores 28 min in all");
  await expectRows(table(page, "Functions"), [
    ["search/index.mergeSegments", "18 min 64.3%", "18 min 64.3%"],
    ["search/rank.score", "7 min 25.0%", "7 min 25.0%"],
  ]);
  await graph(page).hover(await frameAt(page, 2, 0.7));
  await expect(page.getByRole("tooltip")).toContainText("search/index.mergeSegments");
  await expect(page.getByRole("tooltip")).toContainText("1,080,000,000,000 nanoseconds");

  await link(page, "What changed here?").click();
  await expectRows(table(page, "Grew"), [
    ["search/index.mergeSegments", "0 cores", "3.6 cores", "+3.6 cores new"],
  ]);
  await expect(table(page, "Grew").locator("tbody tr")).toHaveCount(1);

  await page.goBack();
  await expect(total(page)).toHaveText("5.6 cores 28 min in all");
  await page.goBack();
  await expect(total(page)).toHaveText("2.3 cores 2.3 h in all");
});

test("find what a release made slower", async ({ page, open }) => {
  await open();
  await link(page, "+16.7%").click();
  await button(page, "Previous version").click();
  await expect(page.getByLabel("Before selector")).toHaveValue('{version="1.9.0"}');
  await expect(page.getByLabel("After selector")).toHaveValue('{version="1.10.0"}');
  await expect(total(page.getByRole("region", { name: "Before" }))).toHaveText("3 cores");
  await expect(total(page.getByRole("region", { name: "After" }))).toHaveText("4 cores");
  await expectRows(table(page, "Grew"), [["regexp/syntax.Parse", "0%", "20.0%", "+20.0 pts new"]]);
  await expectRows(table(page, "Shrank"), [
    ["crypto/bigmod.(*Nat).Exp", "24.0%", "18.0%", "−6.0 pts −25.0%"],
  ]);

  await button(page, "Per second").click();
  await expectRows(table(page, "Grew"), [
    ["regexp/syntax.Parse", "0 cores", "0.8 cores", "+0.8 cores new"],
    ["runtime.mallocgc", "0.23 cores", "0.43 cores", "+0.2 cores +87.0%"],
  ]);
  await expect(table(page, "Shrank")).toHaveCount(0);

  await button(page, "regexp/syntax.Parse").click();
  await link(page, "Who calls it?").click();
  await graph(page).hover(await frameAt(page, 2, 0.5));
  await expect(page.getByRole("tooltip")).toContainText("shop/pricing.validateCoupon");
});
