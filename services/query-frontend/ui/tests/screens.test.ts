// Search, files, status, set-up, tenants, and how the UI is served.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";
import { button, expect, expectRows, link, table, test, total } from "./support/fixtures";
import { MINUTE, NOW } from "./support/fleet";

test("a search finds a library in every service", async ({ page, open }) => {
  await open("search");
  await page.getByLabel("Function or library").fill("ENCODING/json");
  await expect(table(page, "Matches").locator(".group")).toHaveText([
    "search 0.4 cores 17.4% of the service, in 2 functions",
    "checkout 0.38 cores 10.9% of the service, in 3 functions",
    "gateway 0.3 cores 25.0% of the service, in 2 functions",
  ]);
  await link(page, "gateway").click();
  await expect(page.getByLabel("Matched")).toContainText("25.0%");
});

test("a service that began just before the range is new", async ({ page, open, launch }) => {
  const server = await launch();
  const profile = (minutesAgo: number, value: number) => ({
    service: "young",
    time: NOW - minutesAgo * MINUTE,
    samples: [{ stack: ["main"], value }],
  });
  await server.push([profile(61, 1e9), profile(30, 120e9)]);
  await open("services", server);
  await expect(table(page, "Services").locator(".growth")).toHaveText(["new"]);
});

test("the .NET set-up gives a version and its libraries' folder", async ({ page, open }) => {
  await open("setup?tab=dotnet");
  // Unlike Java's agent, this one takes a colon.
  await expect(page.locator("pre")).toContainText("PYROSCOPE_LABELS=version:1.0.0");
  await expect(page.locator("pre")).toContainText("LD_LIBRARY_PATH=/opt/pyroscope");
});

test("dropped files open, compare, and say why they cannot", async ({ page, open }) => {
  const drop = (files: Record<string, string>) =>
    page.evaluate((entries) => {
      const dataTransfer = new DataTransfer();
      for (const [name, text] of entries) dataTransfer.items.add(new File([text], name));
      const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
      document.body.dispatchEvent(event);
    }, Object.entries(files));
  await open("files");
  const buffer = Buffer.from("main;a 300\nmain;b 100\n");
  await page.locator("input[type=file]").setInputFiles({ name: "one", mimeType: "", buffer });
  await expectRows(table(page, "Functions"), [["a", "3 s 75.0%", "3 s 75.0%"]]);

  await drop({ old: "main;a 1\nmain;b 3\n", new: "main;a 2\nmain;b 2\n" });
  await expectRows(table(page, "Grew"), [["a", "25.0%", "50.0%", "+25.0 pts +100%"]]);

  await drop({ "cat.png": "\u0000\u0001\u0002" });
  await expect(page.getByRole("alert")).toContainText("cat.png was not opened");

  await link(page, "Files").click();
  await expect(table(page, "Files").getByRole("rowheader")).toHaveCount(3);
  page.on("dialog", (dialog) => dialog.accept());
  await button(page, "Delete").first().click();
  await expect(table(page, "Files").getByRole("rowheader")).toHaveCount(2);
});

test("a new server shows set-up that works, then who sent what", async ({ page, launch }) => {
  const server = await launch();
  await page.goto(server.url);
  await expect(page.locator("pre")).toContainText(`ServerAddress:   "${server.url}"`);
  await fetch(`${server.url}/ingest?name=legacy&format=pprof`, { method: "POST", body: "junk" });
  await expect(table(page, "Rejected")).toContainText("malformed_profile");

  await button(page, "curl").click();
  await expect(page.locator("pre")).toContainText("curl");
  const command = await page.locator("pre").innerText();
  execFileSync("sh", ["-c", command], { env: { PATH: process.env.PATH }, stdio: "ignore" });
  await expect(table(page, "Services")).toContainText("70.0% render");

  await link(page, "Status").click();
  await expect(table(page, "Senders")).toContainText(/my-service(Sending|Quiet)/);
  await expect(table(page, "Rejected")).toContainText("legacy");
  await expect(page.getByRole("definition").nth(2)).toHaveText(/^[1-9].* (B|KiB)$/);
});

test("tenants are kept apart, below a path prefix", async ({ page, launch }) => {
  const server = await launch("--multitenancy", "--path-prefix", "/pyroscope");
  for (const tenant of ["red", "blue"]) {
    const samples = [{ stack: ["main"], value: 1e9 }];
    await server.push([{ service: `${tenant}-shop`, time: NOW - MINUTE, samples }], tenant);
  }
  const paths: string[] = [];
  page.on("request", (request) => paths.push(new URL(request.url()).pathname));
  await page.goto(`${server.url}/pyroscope#/services?from=2025-03-31&to=2025-04-01`);
  await page.getByLabel("Tenant ID").fill("red");
  await button(page, "Open").click();
  await expect(table(page, "Services").getByRole("rowheader")).toHaveText(["red-shop"]);
  await button(page, "Tenant red").click();
  await button(page, "blue").click();
  await expect(table(page, "Services").getByRole("rowheader")).toHaveText(["blue-shop"]);
  expect(paths.filter((path) => !path.startsWith("/pyroscope"))).toEqual([]);

  const headers = { "X-Scope-OrgID": "red" };
  for (const path of ["/pyroscope", "/pyroscope/pyroscope"]) {
    const reply = await fetch(`${server.url}${path}/label-values?label=service_name`, { headers });
    expect(reply.status).toBe(200);
  }
});

test("it works behind a proxy that strips its prefix", async ({ page, server }) => {
  const proxy = createServer((request, response) => {
    const { url = "", method, headers } = request;
    if (!url.startsWith("/a/b/")) return response.writeHead(404).end();
    const onward = forward(server.url + url.slice("/a/b".length), { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)),
    );
    return request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  try {
    const base = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/a/b`;
    await page.goto(`${base}/#/explore?service=billing&from=2025-03-31T09:00Z&to=${NOW}`);
    await expect(total(page)).toHaveText("0.5 cores 30 min in all");
    await page.goto(`${base}/#/setup`);
    await expect(page.locator("pre")).toContainText(`"${base}"`);
  } finally {
    proxy.closeAllConnections();
    proxy.close();
  }
});

test("its files are compressed, cached, and under a strict policy", async ({ server }) => {
  const get = (path: string, encoding = "gzip") =>
    fetch(`${server.url}/${path}`, { headers: { "Accept-Encoding": encoding } });
  const index = await get("");
  expect(index.headers.get("cache-control")).toBe("no-cache");
  expect(index.headers.get("content-security-policy")).toMatch(/^default-src 'none'/);
  expect(index.headers.get("content-security-policy")).not.toMatch(/unsafe|\*|:/);
  const script = /ui\/\w+\.js/.exec(await index.text())?.[0] ?? "";
  const [packed, plain] = await Promise.all([get(script), get(script, "gzip;q=0")]);
  expect(packed.headers.get("content-encoding")).toBe("gzip");
  expect(packed.headers.get("cache-control")).toContain("immutable");
  expect(plain.headers.get("content-encoding")).toBeNull();
  expect(await packed.text()).toBe(await plain.text());
  expect((await get("ui/0123456789abcdef.js")).status).toBe(404);
});

test("theme and time zone are chosen, and a copied link lasts", async ({ page, open, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await open("explore?service=billing");
  await button(page, "Settings").click();
  await button(page, "Dark").click();
  await button(page, "UTC").click();
  await button(page, "Copy link").click();
  await expect(button(page, "Copied")).toBeVisible();
  await page.goto(await page.evaluate(() => navigator.clipboard.readText()));
  await page.reload();
  await expect(page.getByLabel("Time range")).toHaveText("2025-03-31 09:00 – 10:00");
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  await page.keyboard.press("[");
  await expect(page.getByLabel("Time range")).toHaveText("2025-03-31 08:30 – 09:30");
});
