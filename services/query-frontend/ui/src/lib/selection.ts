// From the address to the parts of a request.
import type { Selection, View } from "./messages";
import { type Change, now, type Place, place } from "./place";
import { withBraces } from "./selector";
import { HOUR, parseTime, type Range, SECOND, timeParam, toNs } from "./time";

export const isUtc = () => place().tz === "utc";

/** Undefined if a time cannot be read, or the range is empty. */
export function parseRange(from: string, to: string): Range | undefined {
  const [start = 0, end = 0] = [from || "now-1h", to || "now"].map((text) =>
    parseTime(text, now(), isUtc()),
  );
  return start < end ? { from: start, to: end } : undefined;
}

/** An hour shows too little of what grows. */
export const fromOf = (at: Place) =>
  at.from || (at.screen === "findings" || at.screen === "leaks" ? "now-24h" : "");

/** The page shows an error in place of any screen whose range cannot be read. */
export const rangeOf = (at: Place): Range =>
  parseRange(fromOf(at), at.to) ?? { from: now() - HOUR, to: now() };

/** The part of the range that was dragged over. */
export function partOf(at: Place): Range | undefined {
  const [from, to] = at.part.split("_");
  return from && to ? parseRange(from, to) : undefined;
}

export const partParam = ({ from, to }: Range) => `${timeParam(from)}_${timeParam(to)}`;

export const rangeChange = ({ from, to }: Range) =>
  ({ from: timeParam(Math.max(from, 0)), to: timeParam(to), part: "" }) satisfies Change;

export const during = ({ from, to }: Range) => ({ fromNs: toNs(from), toNs: toNs(to) });

export const ids = (text: string) => text.split(/[\s,]+/).filter(Boolean);

export const enumValue = (prefix: string, word: string) =>
  word ? `${prefix}_${word.toUpperCase().replaceAll("-", "_")}` : undefined;

/** Where the samples come from, before any filter. */
export function sourceOf(at: Place, range = rangeOf(at)): Selection {
  return at.file ? { fileId: at.file } : { service: at.service, ...during(range) };
}

export function selectionOf(at: Place, range = partOf(at) ?? rangeOf(at)): Selection {
  return {
    ...sourceOf(at, range),
    type: at.type,
    selector: withBraces(at.selector),
    aggregation: enumValue("AGGREGATION", at.aggregation),
    focus: at.focus,
    ignore: at.ignore,
    hide: at.hide,
    spanIds: ids(at.span),
    traceIds: ids(at.trace),
  };
}

/** Without the zoom, which not every call should follow. */
export function viewOf(at: Place): View {
  return {
    grouping: enumValue("GROUPING", at.group),
    rootLabels: at.root ? [at.root] : [],
    foldRecursion: Boolean(at.fold),
    inverted: Boolean(at.invert),
  };
}

/** 0 leaves it to the server. */
export const nodesOf = (at: Place) => (/^\d{1,7}$/.test(at.nodes) ? Number(at.nodes) : 0);

/** Profilers send every 10 or 15 seconds, and steps under 30 would draw that rhythm. */
export const stepsFor = ({ from, to }: Range) =>
  Math.min(Math.max(Math.ceil((to - from) / (30 * SECOND)), 30), 180) + 1;
