// From a series' steps to what a chart draws.
import { approximate, formatRate, formatValue, hasRate } from "../lib/format";
import type { Int, ProfileType, Steps, Summary } from "../lib/messages";
import { MINUTE, type Range, SECOND, toMs } from "../lib/time";

export const rangeIn = (summary: Summary | undefined): Range => ({
  from: toMs(summary?.fromNs),
  to: toMs(summary?.toNs),
});

/** Where each step begins, and the last one ends, cut to the range. */
export function edgesOf(steps: Steps, count: number, range: Range): number[] {
  const [start, step] = [toMs(steps.startNs), toMs(steps.stepNs)];
  return Array.from({ length: count + 1 }, (_, i) =>
    Math.min(Math.max(start + i * step, range.from), range.to),
  );
}

/**
 * Each step's value for each second, in the way of Summary.rate. A step that the range cuts to a
 * sliver may still hold a whole profile, so it counts as a minute at least, lest it be a spike.
 */
export function ratesOf(values: Int[], steps: Steps, range: Range, type?: ProfileType): number[] {
  const edges = edgesOf(steps, values.length, range);
  const least = Math.min(toMs(steps.stepNs), MINUTE);
  const perSecond = type?.unit === "nanoseconds" ? 1e9 : 1;
  return values.map((value, i) => {
    const length = Math.max((edges[i + 1] ?? 0) - (edges[i] ?? 0), least);
    return approximate(value) / perSecond / (length / SECOND);
  });
}

export function levelsOf(values: Int[] | undefined, reply: Steps & { summary?: Summary }) {
  const { summary } = reply;
  if (!hasRate(summary)) return (values ?? []).map(approximate);
  return ratesOf(values ?? [], reply, rangeIn(summary), summary?.type);
}

export const levelFormat = (summary: Summary | undefined) => (value: number) =>
  hasRate(summary) ? formatRate(value, summary?.type) : formatValue(value, summary?.type?.unit);
