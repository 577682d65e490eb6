// Frames without names: the ranking of their binaries, and what an upload changes.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, expectRows, link, settled, table, test } from "./support/fixtures";
import { NOW } from "./support/fleet";

const BUILD_ID = "5eed".repeat(10);
const MARKUP = '<b id="markup">lib';

test("unnamed binaries are ranked, until their symbols come", async ({ page, open, launch }) => {
  const program = test.info().outputPath("shop");
  execFileSync("cc", ["-g", "-xc", "-", "-o", program, `-Wl,--build-id=0x${BUILD_ID}`], {
    input: "void weigh(void) {}\nint main(void) { weigh(); }\n",
  });
  const address = Number.parseInt(
    /(\w+) T weigh/.exec(`${execFileSync("nm", [program])}`)?.[1] ?? "",
    16,
  );
  const server = await launch();
  const samples = [
    { stack: ["main"], unnamed: { binary: "shop", buildId: BUILD_ID, address }, value: 6e9 },
    { stack: ["main"], unnamed: { binary: MARKUP, buildId: "", address: 16 }, value: 3e9 },
    { stack: ["main"], value: 1e9 },
  ];
  await server.push([{ service: "shop", time: NOW - 60_000, samples }]);
  const unknown = [MARKUP, "None: link it with --build-id", "shop", "3 s 30.0%", "3 s 30.0%"];
  const ranking = table(page, "Binaries without symbols");

  await open("explore?service=shop", server);
  await page.getByText("2 binaries lack symbols: 90.0% of the cost").click();
  await expectRows(ranking, [["shop", BUILD_ID, "shop", "6 s 60.0%", "6 s 60.0%"], unknown]);
  await expect(page.getByText(`flarestack symbols upload --url ${server.url} FILE`)).toBeVisible();
  await expect(page.locator("#markup")).toHaveCount(0);

  const upload = { method: "POST", body: readFileSync(program) };
  expect((await fetch(`${server.url}/api/v1/symbols`, upload)).status).toBe(200);
  await page.reload();
  await expectRows(table(page, "Functions"), [["weigh", "6 s 60.0%", "6 s 60.0%"]]);
  await link(page, "Status").click();
  await expect(page.getByText("1 binary lacks symbols: 30.0%")).toBeVisible();
  await expectRows(ranking, [unknown]);
});

test("a service whose frames all have names is not asked about symbols", async ({ page, open }) => {
  const calls: string[] = [];
  page.on("request", (request) => calls.push(request.url().replace(/.*\//, "")));
  await open("explore?service=checkout");
  await expect(table(page, "Functions")).toBeVisible();
  await settled(page);
  expect(calls).toContain("GetFlameGraph");
  expect(calls).not.toContain("ListMissingSymbols");
});
