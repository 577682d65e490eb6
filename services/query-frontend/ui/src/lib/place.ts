// Where the reader is: all of the UI's state, kept in the address as `#/explore?service=shop`.
// It is in the fragment because a zoom into a deep stack is longer than servers let a path be.
// docs/ui.md lists the names, and links that hold them must go on working.
import { useEffect, useState } from "preact/hooks";

// biome-ignore format: grouped by purpose
const TEXTS = [
  "screen", "tenant", "tz", "from", "to",
  "service", "type", "selector", "aggregation", "focus", "ignore", "hide", "span", "trace", "file",
  "part", "split", "tab", "function", "search", "sort", "layout",
  "invert", "fold", "group", "root", "color", "nodes", "boxes",
  "shift", "base_from", "base_to", "base_service", "base_selector", "base_file", "normalize",
  "by", "core_price", "gib_price",
] as const;

export type TextKey = (typeof TEXTS)[number];
export type Place = Record<TextKey, string> & { zoom: string[] };
export type Change = Partial<Place>;

export function parsePlace(hash: string): Place {
  const [, screen = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  const params = new URLSearchParams(query);
  const texts = Object.fromEntries(TEXTS.map((key) => [key, params.get(key) ?? ""]));
  return {
    ...(texts as Record<TextKey, string>),
    screen: screen || "services",
    zoom: params.getAll("zoom"),
  };
}

export function formatPlace(where: Change): string {
  const params = new URLSearchParams();
  for (const key of TEXTS) if (key !== "screen" && where[key]) params.set(key, where[key]);
  for (const name of where.zoom ?? []) params.append("zoom", name);
  const query = params.toString();
  return `#/${where.screen ?? ""}${query && "?"}${query}`;
}

const CLOCK_HELD_MS = 60_000;
const listeners = new Set<() => void>();
const readClock = () => Math.ceil(Date.now() / 1000) * 1000;

let current = parsePlace(globalThis.location?.hash ?? "");
let clock = readClock();
let refreshes = 0;

export const place = () => current;
export const refreshCount = () => refreshes;

/** What "now" means. It holds still, so that every panel and export covers the same range. */
export const now = () => clock;

export function redraw() {
  for (const listener of listeners) listener();
}

export function refresh() {
  clock = readClock();
  refreshes++;
  redraw();
}

function arrive(next: Place) {
  const rangeChanged = next.from !== current.from || next.to !== current.to;
  const cameLater = next.screen !== current.screen && Date.now() - clock > CLOCK_HELD_MS;
  if (rangeChanged || cameLater) clock = readClock();
  if (next.screen !== current.screen) scrollTo(0, 0);
  current = next;
  redraw();
}

/** The address of this place with some changes. */
export const link = (change: Change) => formatPlace({ ...current, ...change });

/** The address of another screen, which keeps only what all screens share. */
export function linkTo(screen: string, change: Change = {}): string {
  const { tenant, tz, from, to } = current;
  return formatPlace({ tenant, tz, from, to, screen, ...change });
}

export function visit(address: string, how: "push" | "replace" = "push") {
  if (address === location.hash) return;
  history[how === "push" ? "pushState" : "replaceState"](null, "", address);
  arrive(parsePlace(address));
}

export const go = (change: Change, how?: "push" | "replace") => visit(link(change), how);

/** For the root of the page, which then renders again at each change. */
export function usePlace(): Place {
  const [, setCount] = useState(0);
  useEffect(() => {
    const render = () => setCount((count) => count + 1);
    const follow = () => arrive(parsePlace(location.hash));
    listeners.add(render);
    addEventListener("popstate", follow);
    if (formatPlace(parsePlace(location.hash)) !== formatPlace(current)) follow();
    return () => {
      listeners.delete(render);
      removeEventListener("popstate", follow);
    };
  }, []);
  return current;
}
