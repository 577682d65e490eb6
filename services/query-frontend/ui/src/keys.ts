// Keys that work on every screen.
import { go, now, place, refresh } from "./lib/place";
import { rangeChange, rangeOf } from "./lib/selection";

export const KEYS = [
  ["1 – 9", "Go to a screen"],
  ["/", "Search"],
  ["r", "Refresh"],
  ["[ ]", "Move the range"],
  ["-", "Double the range"],
  ["i", "Invert the graph"],
  ["← ↑ → ↓", "Move in a graph or chart"],
  ["Enter", "Zoom into the frame"],
  ["Backspace, Esc", "Zoom out, or all the way"],
  ["?", "Show this"],
] as const;

/** Moves the start and the end by these parts of the range's length, but not into the future. */
export function moveRange(start: number, end: number) {
  const { from, to } = rangeOf(place());
  const by = (part: number) => Math.round(((to - from) * part) / 1000) * 1000;
  const excess = Math.max(to + by(end) - Math.max(now(), to), 0);
  go(rangeChange({ from: from + by(start) - excess, to: to + by(end) - excess }));
}

const find = (selector: string) => document.querySelector<HTMLElement>(selector);

export function onKey(event: KeyboardEvent) {
  const { key, target } = event;
  const typing = target instanceof Element && target.matches("input, select");
  if (typing || event.metaKey || event.ctrlKey !== event.altKey) return;
  if (/^[1-9]$/.test(key)) find(`.screens a:nth-child(${key})`)?.click();
  else if (key === "/") (find("input.search") ?? find(".selector input"))?.focus();
  else if (key === "?") find("[aria-label=Settings]")?.click();
  else if (key === "r") refresh();
  else if (key === "[") moveRange(-0.5, -0.5);
  else if (key === "]") moveRange(0.5, 0.5);
  else if (key === "-") moveRange(-0.5, 0.5);
  else if (key === "i") go({ invert: place().invert ? "" : "1", zoom: [] });
  else return;
  event.preventDefault();
}
