// The marks on a time chart where a version of its service first ran.
import { useCall } from "../lib/api";
import { shorten } from "../lib/format";
import type { Place } from "../lib/place";
import { sourceOf } from "../lib/selection";
import { type Range, toMs } from "../lib/time";

export interface Release {
  version: string;
  time: number;
}

const MAX_MARKS = 100;
const LETTER_PIXELS = 7;

/** None while they load, or if they fail to: the chart does without. */
export function useReleases(at: Place): Release[] {
  const selection = { ...sourceOf(at), type: at.type };
  const { data, loading } = useCall("ListReleases", at.service && !at.file ? { selection } : null);
  return ((!loading && data?.releases) || [])
    .filter(({ isNew }) => isNew)
    .map(({ version = "", firstNs }) => ({ version, time: toMs(firstNs) }))
    .slice(-MAX_MARKS);
}

/** A name is left out where it would run into the next mark. */
export function marksOf(releases: Release[], range: Range, width: number): HTMLElement[] {
  const across = (time: number) => (time - range.from) / (range.to - range.from);
  const shown = releases.filter(({ time }) => time >= range.from && time < range.to);
  return shown.map(({ version, time }, index) => {
    const mark = document.createElement("div");
    const name = shorten(version, 16);
    const next = shown[index + 1];
    const room = (across(next?.time ?? range.to) - across(time)) * width;
    const fits = room > (name.length + 1) * LETTER_PIXELS;
    mark.className = fits || next ? "release" : "release last";
    mark.style.left = `${across(time) * 100}%`;
    if (fits || !next) mark.appendChild(document.createElement("span")).textContent = name;
    return mark;
  });
}
