import type { Reporter, TestCase, TestResult } from "@playwright/test/reporter";

/** Ends with the line that every suite of `make test` ends with. */
export default class Summary implements Reporter {
  private passed = 0;
  private failed = 0;

  onTestEnd(_: TestCase, { status }: TestResult) {
    if (status === "passed") this.passed++;
    else this.failed++;
  }

  async onExit() {
    console.log(`${this.passed} passed, ${this.failed} failed`);
  }
}
