// What grew and what shrank, as a table and in the graph's tooltip.
import { FunctionCell } from "../explore/FunctionTable";
import type { Wording } from "../flame/FlameGraph";
import type { Tree } from "../flame/tree";
import {
  approximate,
  formatExact,
  formatGrowth,
  formatPercent,
  formatRate,
  formatValue,
  hasRate,
  signed,
} from "../lib/format";
import type { DiffReply, FunctionChange, Int } from "../lib/messages";
import { toCsv } from "../lib/transfer";
import { Notice } from "../parts/Answer";
import { Bar, Growth } from "../parts/cells";

/** Puts a normalized value, and a difference of two, into words. */
export interface Units {
  level: (value: number) => string;
  change: (value: number) => string;
}

export function unitsOf(reply: DiffReply, normalize: string): Units {
  const summary = reply.head?.type ? reply.head : reply.baseline;
  if (normalize === "share")
    return {
      level: formatPercent,
      change: (value) => signed(value, formatPercent(value).replace("%", " pts")),
    };
  const level = (value: number) =>
    normalize === "per-second" && hasRate(summary)
      ? formatRate(value, summary?.type)
      : formatValue(value, summary?.type?.unit);
  return { level, change: (value) => signed(value, level(value)) };
}

export function changeWording(tree: Tree, units: Units, unit: string | undefined): Wording {
  const row = (title: string, level: number, exact: Int | undefined) => (
    <tr>
      <th>{title}</th>
      <td>{units.level(level)}</td>
      <td class="muted">{formatExact(exact, unit)}</td>
    </tr>
  );
  return {
    figure: (node) => formatGrowth(...tree.sides(node)),
    details: (node) => {
      const [before, after] = tree.sides(node);
      return (
        <table>
          <tbody>
            {row("Before", before, tree.graph.baseTotal?.[node])}
            {row("After", after, tree.graph.total?.[node])}
            <tr>
              <th>Change</th>
              <td>{units.change(after - before)}</td>
              <td>
                <Growth before={before} after={after} />
              </td>
            </tr>
          </tbody>
        </table>
      );
    },
  };
}

/** Normalized as on screen, and then the exact values that those came from. */
export function changesCsv({ functions = [], baseScale = 0, headScale = 0 }: DiffReply): string {
  const shown = ["self", "total"].flatMap((m) => [`before_${m}`, `after_${m}`, `${m}_change`]);
  const raw = ["self", "total"].flatMap((m) => [`raw_before_${m}`, `raw_after_${m}`]);
  const scaled = (base?: Int, head?: Int, change = 0) =>
    [approximate(base) * baseScale, approximate(head) * headScale, change].map((value) =>
      Number(value.toPrecision(12)),
    );
  return toCsv(
    ["function", ...shown, ...raw],
    functions.map((f) => [
      f.name ?? "",
      ...scaled(f.baseSelf, f.headSelf, f.selfChange),
      ...scaled(f.baseTotal, f.headTotal, f.totalChange),
      ...[f.baseSelf, f.headSelf, f.baseTotal, f.headTotal].map((value) => value ?? 0),
    ]),
  );
}

export function ChangeTable(props: { reply: DiffReply; units: Units; byTotal: boolean }) {
  const { reply, units, byTotal } = props;
  const { functions = [], baseScale = 0, headScale = 0 } = reply;
  const measure = (f: FunctionChange) => ({
    name: f.name,
    before: approximate(byTotal ? f.baseTotal : f.baseSelf) * baseScale,
    after: approximate(byTotal ? f.headTotal : f.headSelf) * headScale,
    change: (byTotal ? f.totalChange : f.selfChange) ?? 0,
  });
  // Scaling leaves specks where nothing changed.
  const rows = functions.map(measure).filter((r) => Math.abs(r.change) > Math.abs(r.after) * 1e-12);
  const most = Math.abs(rows[0]?.change ?? 1);
  if (!rows.length)
    return (
      <Notice title="No function changed">
        <p>Zoom out, clear the search, or choose another baseline.</p>
      </Notice>
    );
  const section = (title: string, kind: string, listed: typeof rows) =>
    listed.length > 0 && (
      <div class="changes">
        <table class="data" aria-label={title}>
          <thead>
            <tr>
              <th>
                <span class={`growth ${kind}`}>{title}</span>
              </th>
              <th class="number level">Before</th>
              <th class="number level">After</th>
              <th class="number cost wider">Change in {byTotal ? "total" : "self"}</th>
            </tr>
          </thead>
          <tbody>
            {listed.map(({ name, before, after, change }) => (
              <tr key={name}>
                <FunctionCell name={name} />
                <td class="number level">{units.level(before)}</td>
                <td class="number level">{units.level(after)}</td>
                <td class="number cost">
                  <Bar fraction={change / most} kind={kind} />
                  <span>{units.change(change)}</span>{" "}
                  <span class="percent">{formatGrowth(before, after)}</span>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    );
  return (
    <>
      {section(
        "Grew",
        "grew",
        rows.filter(({ change }) => change > 0),
      )}
      {section(
        "Shrank",
        "shrank",
        rows.filter(({ change }) => change < 0),
      )}
    </>
  );
}
