// Cost over time. Dragging over it, or clicking a step, picks a part of the range.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";
import { seriesColor } from "../flame/colors";
import { shorten } from "../lib/format";
import type { Int, SeriesReply } from "../lib/messages";
import type { Place } from "../lib/place";
import { isUtc } from "../lib/selection";
import { isDark } from "../lib/settings";
import { DAY, formatRange, formatTime, MINUTE, type Range, SECOND } from "../lib/time";
import { useSize } from "./hooks";
import { marksOf, useReleases } from "./releases";
import { edgesOf, levelFormat, levelsOf, rangeIn } from "./steps";
import { Tooltip } from "./Tooltip";

export interface Line {
  title: string;
  values?: Int[];
}

interface Props {
  label: string;
  /** Whose releases to mark. */
  at: Place;
  reply: SeriesReply;
  /** Worked out from `reply` alone. */
  lines: Line[];
  height: number;
  /** The least that the axis reaches, so that two charts can share a scale. */
  top?: number;
  part?: Range;
  onPick: (part: Range) => void;
}

export function Swatch({ index }: { index: number }) {
  return <span class="swatch" style={{ background: seriesColor(index, isDark()) }} />;
}

function tick(ms: number, step: number): string {
  const text = formatTime(ms, isUtc());
  if (step >= DAY || text.endsWith("00:00:00")) return text.slice(5, 10);
  return text.slice(11, step < MINUTE ? 19 : 16);
}

function appearance(
  lines: Line[],
  format: (value: number) => string,
  top: number,
): Partial<UPlot.Options> {
  const style = getComputedStyle(document.documentElement);
  const axis = {
    stroke: style.getPropertyValue("--muted"),
    font: `11px ${style.getPropertyValue("--sans")}`,
    grid: { stroke: style.getPropertyValue("--grid"), width: 1 },
    ticks: { show: false },
  };
  return {
    ms: 1,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    tzDate: isUtc() ? (ms) => UPlot.tzDate(new Date(ms), "Etc/UTC") : undefined,
    scales: { y: { range: (_, min, max) => [Math.min(min, 0), Math.max(max, top) * 1.08 || 1] } },
    axes: [
      { ...axis, size: 24, space: 80, values: (_, at, _i, _s, by) => at.map((t) => tick(t, by)) },
      { ...axis, size: 82, space: 24, values: (_, at) => at.map((v) => (v ? format(v) : "")) },
    ],
    series: [
      {},
      ...lines.map((_, index) => ({
        stroke: seriesColor(index, isDark()),
        fill: seriesColor(index, isDark()) + (lines.length > 2 ? "0c" : "22"),
        width: 1.5,
        points: { show: false },
        paths: UPlot.paths.stepped?.({ align: 1 }),
      })),
    ],
  };
}

/** The index of the step that holds a time. */
const stepAt = (edges: number[], ms: number) =>
  Math.min(Math.max(edges.filter((edge) => edge <= ms).length - 1, 0), edges.length - 2);

export function TimeChart({ label, at, reply, lines, height, top = 0, part, onPick }: Props) {
  const root = useRef<HTMLDivElement>(null);
  const shade = useRef<HTMLDivElement>();
  const marks = useRef<HTMLDivElement>();
  const releases = useReleases(at);
  const pick = useRef(onPick);
  pick.current = onPick;
  const { width } = useSize(root);
  const [hover, setHover] = useState<{ step: number; x: number; y: number }>();
  const range = rangeIn(reply.summary);
  const edges = edgesOf(reply, reply.stepCount ?? 0, range);
  const levels = lines.map(({ values }) => levelsOf(values, reply));
  const format = levelFormat(reply.summary);
  const steps = (first: number, last: number) => ({
    from: edges[first] ?? range.from,
    to: edges[last + 1] ?? range.to,
  });

  useLayoutEffect(() => {
    if (!root.current || !width) return undefined;
    const stepUnder = (plot: UPlot, left: number) => stepAt(edges, plot.posToVal(left, "x"));
    const setSelect = (plot: UPlot) => {
      const { left, width: dragged } = plot.select;
      if (!dragged) return;
      plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      pick.current(steps(stepUnder(plot, left + 1), stepUnder(plot, left + dragged - 1)));
    };
    const setCursor = (plot: UPlot) => {
      const { left = -1, top: down = 0 } = plot.cursor;
      const edge = plot.over.getBoundingClientRect();
      const spot = { step: stepUnder(plot, left), x: edge.left + left, y: edge.top + down };
      setHover(left < 0 ? undefined : spot);
    };
    const plot = new UPlot(
      {
        series: [],
        ...appearance(lines, format, top),
        width,
        height,
        cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 4 } },
        hooks: { setSelect: [setSelect], setCursor: [setCursor] },
      },
      [edges, ...levels.map((values) => [...values, values.at(-1) ?? 0])],
      root.current,
    );
    // uPlot holds back the click that ends a drag.
    plot.over.addEventListener("click", (event) => {
      const step = stepUnder(plot, event.clientX - plot.over.getBoundingClientRect().left);
      pick.current(steps(step, step));
    });
    shade.current = plot.over.appendChild(document.createElement("div"));
    shade.current.className = "picked";
    marks.current = plot.over.appendChild(document.createElement("div"));
    return () => plot.destroy();
  }, [reply, width, height, top, isDark(), isUtc()]);

  useLayoutEffect(() => {
    if (!shade.current) return;
    const percent = (ms: number) => `${Math.max(ms / (range.to - range.from || SECOND), 0) * 100}%`;
    shade.current.hidden = !part;
    shade.current.style.left = percent((part?.from ?? 0) - range.from);
    shade.current.style.right = percent(range.to - (part?.to ?? 0));
  });

  useLayoutEffect(() => {
    marks.current?.replaceChildren(...marksOf(releases, range, marks.current.clientWidth));
  }, [JSON.stringify(releases), reply, width, height, top, isDark(), isUtc()]);

  const onKeyDown = (event: KeyboardEvent) => {
    const by = event.key === "ArrowLeft" ? -1 : event.key === "ArrowRight" ? 1 : 0;
    if (!by || event.altKey || event.metaKey) return;
    event.preventDefault();
    const count = edges.length - 1;
    const first = part ? stepAt(edges, part.from) : count;
    const last = part ? stepAt(edges, part.to - 1) : -1;
    const next = Math.min(Math.max((by < 0 ? first : last) + by, 0), count - 1);
    const widen = event.shiftKey && part;
    onPick(widen ? steps(Math.min(first, next), Math.max(last, next)) : steps(next, next));
  };

  return (
    <>
      <div
        class="chart"
        ref={root}
        role="application"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow keys
        tabIndex={0}
        aria-label={`${label}. Arrow keys pick a step, and with Shift several.`}
        style={{ height: `${height}px` }}
        onKeyDown={onKeyDown}
      />
      {hover && (
        <Tooltip x={hover.x} y={hover.y}>
          <div class="muted">{formatRange(steps(hover.step, hover.step), isUtc())}</div>
          {releases
            .filter(({ time }) => stepAt(edges, time) === hover.step)
            .map(({ version }) => (
              <div key={version}>Release {shorten(version, 60)}</div>
            ))}
          <table>
            <tbody>
              {lines.map(({ title }, index) => (
                <tr key={index}>
                  <th>
                    <Swatch index={index} /> {shorten(title, 40)}
                  </th>
                  <td>{format(levels[index]?.[hover.step] ?? 0)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </Tooltip>
      )}
    </>
  );
}
