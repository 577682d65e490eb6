import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { encode, type Profile } from "./otlp";

export const PROGRAM = process.env.FLARESTACK ?? "../../../build/bin/flarestack";

/** A real `flarestack serve`, on a free loopback port. */
export class Server {
  url = "";
  private log = "";
  private readonly folder = mkdtempSync(join(tmpdir(), "flarestack-ui-"));
  private readonly child: ChildProcess;

  constructor(flags: string[]) {
    const own = ["--listen", "127.0.0.1:0", "--data-dir", this.folder, "--retention", "0"];
    this.child = spawn(PROGRAM, ["serve", ...own, ...flags], { env: {} });
    this.child.stderr?.on("data", (data) => {
      this.log += data;
    });
  }

  async ready(): Promise<this> {
    await expect.poll(() => this.log).toMatch(/127\.0\.0\.1:[1-9]\d*\D/);
    this.url = `http://${/127\.0\.0\.1:[1-9]\d*/.exec(this.log)?.[0]}`;
    await expect.poll(async () => (await fetch(`${this.url}/ready`)).status).toBe(200);
    return this;
  }

  async push(profiles: Profile[], tenant = "anonymous", token = "") {
    const response = await fetch(`${this.url}/v1development/profiles`, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        "X-Scope-OrgID": tenant,
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      body: encode(profiles),
    });
    expect(await response.text()).toBe("{}");
  }

  /** Fails if it had ended by itself. */
  async stop() {
    const running = this.child.exitCode === null && this.child.signalCode === null;
    if (running) {
      this.child.kill("SIGKILL");
      await once(this.child, "exit");
    }
    rmSync(this.folder, { recursive: true, force: true });
    expect(running, this.log).toBe(true);
  }
}
