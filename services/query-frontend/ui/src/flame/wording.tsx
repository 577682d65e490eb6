import { formatExact, formatInt, formatPercent, share } from "../lib/format";
import type { Int, Summary } from "../lib/messages";
import type { Wording } from "./FlameGraph";
import type { Tree } from "./tree";

/** For a graph of one selection. */
export function costWording(tree: Tree, summary: Summary | undefined): Wording {
  const unit = summary?.type?.unit;
  const row = (title: string, value: Int | undefined) => (
    <tr>
      <th>{title}</th>
      <td>{formatPercent(share(value, summary?.total))}</td>
      <td>{formatInt(value, unit)}</td>
      <td class="muted">{formatExact(value, unit)}</td>
    </tr>
  );
  return {
    figure: (node) => formatPercent(share(tree.graph.total?.[node], summary?.total)),
    details: (node) => (
      <table>
        <tbody>
          {row("Total", tree.graph.total?.[node])}
          {row("Self", tree.graph.self?.[node])}
        </tbody>
      </table>
    ),
  };
}
