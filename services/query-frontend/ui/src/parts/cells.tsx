// What tables are made of.
import {
  formatExact,
  formatGrowth,
  formatInt,
  formatPercent,
  share,
  shorten,
  withoutPath,
} from "../lib/format";
import type { Int, Summary } from "../lib/messages";

/** A function's name. Where there is no room, its package's folders give way first. */
export function Name({ name = "" }: { name?: string }) {
  const short = withoutPath(name);
  return (
    <span class="name clipped" title={shorten(name, 1000)}>
      {short !== name && <span class="folders">{name.slice(0, -short.length)}</span>}
      <span>{shorten(short, 300)}</span>
    </span>
  );
}

export function Bar({ fraction, kind = "" }: { fraction: number; kind?: string }) {
  const width = `calc((100% - 16px) * ${Math.min(Math.abs(fraction) || 0, 1)})`;
  return <span class={`bar ${kind}`} style={{ width }} />;
}

/** A value, and its share of the whole selection. */
export function CostCell({ value, summary }: { value?: Int; summary?: Summary }) {
  const unit = summary?.type?.unit;
  const fraction = share(value, summary?.total);
  return (
    <td class="number cost" title={formatExact(value, unit)}>
      <Bar fraction={fraction} />
      <span class="amount">{formatInt(value, unit)}</span>{" "}
      <span class="percent">{formatPercent(fraction)}</span>
    </td>
  );
}

const NOTABLE_CHANGE = 0.05;

/** The arrow says what the colour does. */
export function Growth({ before, after }: { before: number; after: number }) {
  const notable = before !== 0 && Math.abs(after - before) > NOTABLE_CHANGE * Math.abs(before);
  const kind = !notable ? "muted" : after > before ? "grew" : "shrank";
  return <span class={`growth ${kind}`}>{formatGrowth(before, after)}</span>;
}

export function Sparkline({ values }: { values: number[] }) {
  const most = Math.max(...values, Number.MIN_VALUE);
  const points = values.map(
    (value, i) => `${i},${(23 - (Math.max(value, 0) / most) * 21).toFixed(1)}`,
  );
  const last = Math.max(values.length - 1, 1);
  return (
    <svg class="sparkline" viewBox={`0 0 ${last} 24`} preserveAspectRatio="none" aria-hidden="true">
      <polygon points={`0,24 ${points.join(" ")} ${last},24`} />
      <polyline points={points.join(" ")} />
    </svg>
  );
}
