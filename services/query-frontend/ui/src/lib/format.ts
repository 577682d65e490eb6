// Numbers as people read them. Rounded figures go through doubles; exact ones never do.
import type { Int, ProfileType, Summary } from "./messages";

export const approximate = (value: Int | undefined) => Number(value ?? 0);

const grouped = new Intl.NumberFormat("en-US");

/** Three significant digits, or all those before the point. */
function digits(value: number): string {
  if (value >= 999.5) return grouped.format(Math.round(value));
  return value < 1e-6 ? (value ? "<0.000001" : "0") : String(Number(value.toPrecision(3)));
}

type Scale = readonly (readonly [number, string])[];

const powers = (base: number, names: string[]): Scale => names.map((n, i) => [base ** i, n]);
const COUNT = powers(1000, ["", "k", "M", "G", "T", "P", "E"]);
const BYTES = powers(1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]);
const TIME: Scale = [
  ...powers(1000, [" ns", " µs", " ms", " s"]),
  [60e9, " min"],
  [3600e9, " h"],
  [86400e9, " d"],
];
const NANOSECONDS = new Map([
  ["nanoseconds", 1],
  ["microseconds", 1e3],
  ["milliseconds", 1e6],
  ["seconds", 1e9],
]);

export function formatValue(value: number, unit = "count"): string {
  if (value === 0) return "0";
  const nanoseconds = NANOSECONDS.get(unit);
  const scale = nanoseconds ? TIME : unit === "bytes" ? BYTES : COUNT;
  const size = Math.abs(value) * (nanoseconds ?? 1);
  const [divisor, suffix] = scale.filter(([step], i) => !i || size >= step * 0.9995).at(-1) ?? [1];
  return `${value < 0 ? "−" : ""}${digits(size / divisor)}${suffix}`;
}

export const formatInt = (value: Int | undefined, unit?: string) =>
  formatValue(approximate(value), unit);

/** Every digit: `9,007,199,254,740,993 bytes`. */
export function formatExact(value: Int | undefined, unit = "count"): string {
  return grouped.format(BigInt(value ?? 0)) + (unit === "count" ? "" : ` ${unit}`);
}

/** The second part of a type's ID, such as `cpu` or `inuse_space`. */
export const sampleType = (id: string | undefined) => id?.split(":")[1] ?? "";

/** A value for each second, as the API gives it: nanoseconds count as seconds. */
export function formatRate(rate: number, type: ProfileType | undefined): string {
  if (type?.unit !== "nanoseconds") return `${formatValue(rate, type?.unit)}${rate ? "/s" : ""}`;
  const size = digits(Math.abs(rate));
  const cores = size === "1" ? "core" : "cores";
  return `${rate < 0 ? "−" : ""}${size} ${sampleType(type.id) === "cpu" ? cores : "s/s"}`;
}

export const isSum = (summary: Summary | undefined) => summary?.aggregation === "AGGREGATION_SUM";

/** Whether a rate says more than a total: not for snapshots, even when they are added up. */
export const hasRate = (summary: Summary | undefined) => isSum(summary) && !summary?.type?.kind;

/** The one figure that says what something costs: its rate if it has one. */
export function formatLevel(cost: { total?: Int; rate?: number }, type: ProfileType | undefined) {
  return cost.rate && !type?.kind ? formatRate(cost.rate, type) : formatInt(cost.total, type?.unit);
}

export function formatPercent(fraction: number): string {
  if (!Number.isFinite(fraction)) return "–";
  const size = Math.abs(fraction) * 100;
  const text = size && size < 0.05 ? "<0.1" : size >= 99.95 ? digits(size) : size.toFixed(1);
  return `${fraction < 0 ? "−" : ""}${size ? text : 0}%`;
}

export const share = (part: Int | undefined, whole: Int | undefined) =>
  approximate(part) / approximate(whole);

export const signed = (value: number, text: string) => (value > 0 ? `+${text}` : text);

/** `+12.0%`, `new` or `gone`. */
export function formatGrowth(before: number, after: number): string {
  if (before === after) return "0%";
  if (!before || !after) return before ? "gone" : "new";
  return signed(after - before, formatPercent((after - before) / Math.abs(before)));
}

export const plural = (count: number, noun: string) =>
  `${grouped.format(count)} ${noun}${count === 1 ? "" : "s"}`;

export const sentence = (text: string) =>
  text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/([^.?!])$/, "$1.");

/** Cuts the middle out of a long name, since both of its ends tell something. */
export function shorten(name: string, limit: number): string {
  if (name.length <= limit) return name;
  const kept = Math.max(limit - 1, 2);
  const start = name.slice(0, Math.floor(kept / 2)).replace(/[\ud800-\udbff]$/, "");
  return `${start}…${name.slice(-Math.ceil(kept / 2)).replace(/^[\udc00-\udfff]/, "")}`;
}

/** Without the folders of a Go or Java package: `http.(*conn).serve`. */
export const withoutPath = (name: string) => name.replace(/^(?:[\w.~@-]+\/)+(?=\w)/, "");

/** For where little fits: without package, type or arguments, but with a compiler's suffixes. */
export function ownName(name: string): string {
  const bare = name.slice(0, 200).replace(/(?<=\w)[(<[].*$/, "");
  const [own] = /[^.:]+(?:\.(?:\d+|func\d+|isra|part|constprop|cold))*$/.exec(bare) ?? [];
  return own && !name.includes("+0x") ? own : name;
}
