import { expect, test, total } from "./support/fixtures";

test("a service with two profilers counts once, and either can be chosen", async ({
  page,
  open,
  server,
}) => {
  const time = Date.parse("2023-03-01T00:30Z");
  const labels = { profile_source: "flarestack-agent" };
  await server.push([
    { service: "twice", time, samples: [{ stack: ["main"], value: 7200e9 }] },
    { service: "twice", time, labels, samples: [{ stack: ["_start"], value: 10800e9 }] },
  ]);
  await open("explore?service=twice&from=2023-03-01T00:00Z&to=2023-03-01T01:00Z");
  const profiler = page.getByLabel("Profiler", { exact: true });
  await expect(total(page)).toHaveText("2 cores 2 h in all");
  await expect(page.getByText("These are its own profiles")).toBeVisible();

  await profiler.selectOption("The agent");
  await expect(total(page)).toHaveText("3 cores 3 h in all");
  await profiler.selectOption("The service's own");
  await page.reload();
  await expect(total(page)).toHaveText("2 cores 2 h in all");
  await expect(profiler).toHaveValue("!=");
});
