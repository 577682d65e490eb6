// Times are Unix milliseconds here, and nanoseconds only on the wire.
import type { Int } from "./messages";

export interface Range {
  from: number;
  to: number;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const UNITS: Record<string, number> = { s: SECOND, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
/** Nanoseconds leave 64 bits in 2262. */
const LATEST = Date.UTC(2262, 0, 1);

export const toNs = (ms: number): Int => (BigInt(Math.round(ms)) * 1_000_000n).toString();
export const toMs = (ns: Int | undefined) => Number(BigInt(ns ?? 0) / 1000n) / 1000;

function parseDate(text: string, utc: boolean): number {
  const date = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;
  const [, day, time = "00:00", zone = utc ? "Z" : ""] = date.exec(text) ?? [];
  // Date.parse would take February 31 for a day in March.
  const exists = day && new Date(`${day}T00:00Z`).getUTCDate() === Number(day.slice(-2));
  return exists ? Date.parse(`${day}T${time}${zone}`) : Number.NaN;
}

/** `now`, `now-6h`, Unix seconds or milliseconds, or `2026-01-31 09:00`. NaN for the rest. */
export function parseTime(text: string, now: number, utc: boolean): number {
  const relative = /^now(?:-(\d+)([smhdw]))?$/.exec(text);
  let time: number;
  if (relative) time = now - Number(relative[1] ?? 0) * (UNITS[relative[2] ?? "s"] ?? 0);
  else if (/^\d+$/.test(text)) time = Number(text) * (text.length <= 10 ? SECOND : 1);
  else time = parseDate(text, utc);
  return time >= 0 && time < LATEST ? time : Number.NaN;
}

/** As it is written in an address. */
export const timeParam = (ms: number) => new Date(ms).toISOString().replace(".000", "");

const two = (value: number) => String(value).padStart(2, "0");

/** `2026-01-31 09:00:00` */
export function formatTime(ms: number, utc: boolean): string {
  const offset = utc ? 0 : new Date(ms).getTimezoneOffset() * MINUTE;
  return new Date(ms - offset).toISOString().slice(0, 19).replace("T", " ");
}

export function formatRange({ from, to }: Range, utc: boolean): string {
  const length = from % MINUTE || to % MINUTE ? 19 : 16;
  const [start = "", end = ""] = [from, to].map((ms) => formatTime(ms, utc).slice(0, length));
  return `${start} – ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}

export function zoneName(): string {
  const minutes = -new Date().getTimezoneOffset();
  const size = Math.abs(minutes);
  return `UTC${minutes < 0 ? "−" : "+"}${two(Math.floor(size / 60))}:${two(size % 60)}`;
}

/** Roughly: `3 hours`. */
export function formatSpan(ms: number): string {
  const units = [
    [DAY, "day"],
    [HOUR, "hour"],
    [MINUTE, "minute"],
  ] as const;
  const [size, name] = units.find(([unit]) => ms >= 2 * unit || ms === unit) ?? [SECOND, "second"];
  const count = Math.round(ms / size);
  return `${count} ${name}${count === 1 ? "" : "s"}`;
}

/** The same day of the month before, or that month's last. */
function monthBefore(ms: number): number {
  const date = new Date(ms);
  const day = date.getUTCDate();
  date.setUTCDate(0);
  date.setUTCDate(Math.min(day, date.getUTCDate()));
  return date.getTime();
}

/** An equally long range, earlier by `day`, `week`, `month`, or else by its own length. */
export function shiftBack({ from, to }: Range, shift: string): Range {
  let by = to - from;
  if (shift === "day") by = DAY;
  if (shift === "week") by = 7 * DAY;
  if (shift === "month") by = from - monthBefore(from);
  return { from: from - by, to: to - by };
}
