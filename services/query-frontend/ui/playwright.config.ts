import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM || onPath.find(existsSync);
if (!executablePath) throw new Error("chromium is not on PATH: `make test` installs it");

export default defineConfig({
  testDir: "tests",
  outputDir: "../../../build/ui-tests",
  reporter: [["list"], ["./tests/support/summary.ts"]],
  // One browser and one server for all. The limits are generous, for a busy machine.
  workers: 1,
  timeout: 240_000,
  expect: { timeout: 45_000 },
  forbidOnly: true,
  projects: [
    { name: "tests", testMatch: "*.test.ts" },
    { name: "bench", testMatch: "bench.ts" },
    { name: "screenshots", testMatch: "screenshots.ts" },
  ],
  use: {
    viewport: { width: 1366, height: 768 },
    timezoneId: "Asia/Kolkata",
    actionTimeout: 45_000,
    screenshot: "only-on-failure",
    launchOptions: { executablePath, args: ["--disable-gpu", "--disable-quic"] },
  },
});
