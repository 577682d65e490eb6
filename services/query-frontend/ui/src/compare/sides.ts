// The baseline is the head, but for what the address says otherwise.
import { call } from "../lib/api";
import { approximate } from "../lib/format";
import type { SeriesReply } from "../lib/messages";
import type { Change, Place } from "../lib/place";
import {
  during,
  parseRange,
  partOf,
  partParam,
  rangeOf,
  selectionOf,
  stepsFor,
} from "../lib/selection";
import { labelIn, withBraces, withLabel, withoutLabel } from "../lib/selector";
import { DAY, type Range, shiftBack, timeParam, toMs } from "../lib/time";

export const ALL_SERVICES = "*";

export const NO_BASELINE = {
  shift: "",
  base_from: "",
  base_to: "",
  base_service: "",
  base_selector: "",
  base_file: "",
} satisfies Change;

export const headRange = (at: Place) => partOf(at) ?? rangeOf(at);

/** With no difference given, the baseline is the period before. */
export function shiftOf(at: Place): string {
  if (at.base_from) return "";
  const differs = at.base_service || at.base_selector || at.base_file || at.file;
  return at.shift || (differs ? "" : "period");
}

export function baselineOf(at: Place): Place {
  const shift = shiftOf(at);
  const { from, to } = shift ? shiftBack(headRange(at), shift) : headRange(at);
  const given = at.base_from && parseRange(at.base_from, at.base_to);
  return {
    ...at,
    from: given ? at.base_from : timeParam(from),
    to: given ? at.base_to : timeParam(to),
    part: "",
    service: at.base_service === ALL_SERVICES ? "" : at.base_service || at.service,
    selector: at.base_selector || at.selector,
    file: at.base_file || (at.base_service ? "" : at.file),
  };
}

export function swapped(at: Place): Change {
  const base = baselineOf(at);
  const { from, to } = headRange(at);
  const sameRange = !shiftOf(at) && !at.base_from;
  return {
    ...NO_BASELINE,
    ...(!sameRange && { from: base.from, to: base.to, part: "" }),
    ...(!sameRange && { base_from: timeParam(from), base_to: timeParam(to) }),
    service: base.service,
    selector: base.selector,
    file: base.file,
    base_service: at.file ? "" : at.service || ALL_SERVICES,
    base_selector: at.selector || "{}",
    base_file: at.file,
  };
}

const VERSION_LABELS = [
  "version",
  "service_version",
  "service.version",
  "app_version",
  "app_kubernetes_io_version",
  "release",
  "service_git_ref",
  "git_sha",
  "commit",
];

export const versionLabel = (labels: string[]) => VERSION_LABELS.find((n) => labels.includes(n));

interface Version extends Range {
  name: string;
}

/** When each ran, oldest first. Those that began together go by their names' numbers. */
export function versionsIn(reply: SeriesReply): Version[] {
  const time = (step: number) => toMs(reply.startNs) + step * toMs(reply.stepNs);
  return (reply.series ?? [])
    .map(({ labels, values = [] }) => {
      const ran = values.map((value) => approximate(value) !== 0);
      const [from, to] = [time(ran.indexOf(true)), time(ran.lastIndexOf(true) + 1)];
      return { name: labels?.[0]?.value ?? "", from, to };
    })
    .filter(({ name }) => name)
    .sort((a, b) => a.from - b.from || a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** The part of the range in which a version ran, unless that is nearly all of it. */
function ranFor(version: Range | undefined, range: Range): Range | undefined {
  const from = Math.max(version?.from ?? range.from, range.from);
  const to = Math.min(version?.to ?? range.to, range.to);
  return to - from < 0.95 * (range.to - range.from) ? { from, to } : undefined;
}

export const baseDuring = (range: Range | undefined): Change =>
  range ? { base_from: timeParam(range.from), base_to: timeParam(range.to), shift: "" } : {};

const LOOK_BACK = 30 * DAY;

/**
 * Sets the selected version, or else the newest, against the one before, each for the time that
 * it ran. If the earlier one ended before the range, the baseline is its last stretch.
 */
export async function previousVersion(at: Place): Promise<Change> {
  const range = headRange(at);
  const source = { service: at.service, ...during(range) };
  const name = versionLabel((await call("ListLabels", { selection: source })).names ?? []);
  if (!name)
    throw new Error(
      `these profiles have no version label. Send one of ${VERSION_LABELS.slice(0, 3).join(", ")}`,
    );
  const selector = withoutLabel(withBraces(at.selector), name);
  const versions = async (within: Range) => {
    const selection = { ...selectionOf(at, within), selector };
    const request = { selection, groupBy: [name], limit: 500, maxSteps: stepsFor(within) };
    return versionsIn(await call("GetSeries", request));
  };
  const current = await versions(range);
  const head = labelIn(at.selector, name) ?? current.at(-1)?.name ?? "";
  const before = (list: Version[]) => list[list.findIndex((v) => v.name === head) - 1];
  const headRan = ranFor(
    current.find((v) => v.name === head),
    range,
  );
  const sides = (base: Version) => ({
    ...NO_BASELINE,
    selector: withLabel(selector, name, head),
    base_selector: withLabel(selector, name, base.name),
    normalize: "share",
    ...(headRan && { part: partParam(headRan) }),
  });
  const alongside = before(current);
  if (alongside)
    return { ...sides(alongside), ...baseDuring(ranFor(alongside, range) ?? (headRan && range)) };

  const earlier = before(await versions({ from: Math.max(range.to - LOOK_BACK, 0), to: range.to }));
  if (!earlier)
    throw new Error(`no ${name} ran before ${head || "this range"} in the last 30 days`);
  // The steps of a month are hours long: look again for when it ended.
  const around = { from: Math.max(earlier.to - DAY, earlier.from), to: earlier.to };
  const { to } = (await versions(around)).find((v) => v.name === earlier.name) ?? earlier;
  const from = Math.max(to - (range.to - range.from), earlier.from);
  return { ...sides(earlier), ...baseDuring({ from, to }) };
}
