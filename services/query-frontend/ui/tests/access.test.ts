// Signing in, to a server that asks for tokens or believes a proxy.
import { execFileSync } from "node:child_process";
import type { Page } from "@playwright/test";
import { button, expect, table, test } from "./support/fixtures";
import { NOW } from "./support/fleet";
import { PROGRAM } from "./support/server";

const profile = (service: string) => [
  { service, time: NOW - 60_000, samples: [{ stack: ["main"], value: 1e9 }] },
];
const services = (page: Page) => table(page, "Services").getByRole("rowheader");

function tokensAt(path: string) {
  const run = (...words: string[]) =>
    execFileSync(PROGRAM, ["token", ...words, "--tokens-file", path], { encoding: "utf8" }).trim();
  return {
    create: (name: string, role: string, tenants: string) =>
      run("create", "--name", name, "--role", role, "--tenant", tenants),
    revoke: (name: string) => run("revoke", name),
  };
}

async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await button(page, "Sign in").click();
}

test("a token opens its own tenants, until it is revoked", async ({ page, open, launch }, info) => {
  const path = info.outputPath("tokens.yaml");
  const tokens = tokensAt(path);
  const writer = tokens.create("sender", "write", "*");
  const reader = tokens.create("red-team", "read", "red");
  const server = await launch("--multitenancy", "--tokens-file", path);
  for (const tenant of ["red", "blue"])
    await server.push(profile(`${tenant}-shop`), tenant, writer);
  const addresses: string[] = [];
  page.on("request", (request) => addresses.push(request.url()));

  await open("services", server);
  await signIn(page, `${reader}0`);
  await expect(page.getByRole("alert")).toContainText("unknown");
  await signIn(page, writer);
  await expect(page.getByRole("alert")).toContainText("needs the role read");
  await page.screenshot({ path: info.outputPath("sign-in.png") });
  await signIn(page, ` ${reader} `);
  await expect(services(page)).toHaveText(["red-shop"]);
  await expect(button(page, "Tenant red")).toBeVisible();

  await page.reload();
  await expect(services(page)).toHaveText(["red-shop"]);
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(reader);
  await open("services?tenant=red|blue", server);
  await expect(page.getByRole("alert")).toContainText('not for the tenant "blue"');

  tokens.revoke("red-team");
  await button(page, "Refresh").click();
  await expect(page.getByRole("alert")).toContainText("no longer valid");
  await signIn(page, tokens.create("both", "read", "red,blue"));
  await expect(services(page)).toHaveCount(2);
  expect(addresses.filter((address) => address.includes("fst_"))).toEqual([]);
  expect(await page.context().cookies()).toEqual([]);
});

test("a browser stays signed in if asked, until it signs out", async ({ page, launch }, info) => {
  const path = info.outputPath("tokens.yaml");
  const token = tokensAt(path).create("keeper", "admin", "anonymous");
  const server = await launch("--tokens-file", path, "--path-prefix", "/profiles");
  await page.goto(`${server.url}/profiles/#/setup`);
  await page.getByLabel("Stay signed in").check();
  await signIn(page, token);
  await expect(page.locator("pre")).toContainText('BasicAuthPassword: "TOKEN"');

  const other = await page.context().newPage();
  await other.goto(`${server.url}/profiles/`);
  await button(other, "Account").click();
  await expect(other.getByText("keeper has the role admin")).toBeVisible();
  await button(other, "Sign out").click();
  await expect(other.getByLabel("Token")).toBeVisible();
  await page.reload();
  await expect(page.getByLabel("Token")).toBeVisible();
});

test("a user whom a proxy names is not asked for a token", async ({ page, open, launch }) => {
  const server = await launch("--trusted-proxies", "127.0.0.1");
  await page.setExtraHTTPHeaders({ "X-Forwarded-User": "<b>ada</b>" });
  await open("services", server);
  await button(page, "Account").click();
  await expect(page.getByText("<b>ada</b> has the role read")).toBeVisible();
  await expect(button(page, "Sign out")).toHaveCount(0);
});
