// When each thread ran, for profilers that give each sample its time.
import { useState } from "preact/hooks";
import { useCall } from "../lib/api";
import { approximate, formatInt, formatValue, plural, shorten } from "../lib/format";
import type { Series, SeriesReply } from "../lib/messages";
import type { Place } from "../lib/place";
import { isUtc, selectionOf } from "../lib/selection";
import { formatRange, formatTime, toMs } from "../lib/time";
import { Answer, Nothing, Notice } from "../parts/Answer";
import { FunctionBar } from "../parts/FunctionBar";
import { edgesOf, rangeIn } from "../parts/steps";
import { Tooltip } from "../parts/Tooltip";

const THREAD = "__thread_id__";
const STEPS = 300;
const LANES = 30;

function laneTitle({ labels = [] }: Series): string {
  const [{ name, value } = {}] = labels;
  return value ? (name === THREAD ? `Thread ${value}` : value) : "Unlabelled";
}

function Lanes({ reply }: { reply: SeriesReply }) {
  const { series = [], other, seriesCount = 0, stepCount = 0, summary } = reply;
  const [hover, setHover] = useState<{ lane: Series; step: number; x: number; y: number }>();
  const unit = summary?.type?.unit;
  const range = rangeIn(summary);
  const edges = edgesOf(reply, stepCount, range);
  const lanes = series.map((lane): [string, Series] => [laneTitle(lane), lane]);
  if (other && seriesCount > series.length)
    lanes.push([plural(seriesCount - series.length, "other"), other]);
  const most = Math.max(...lanes.flatMap(([, { values = [] }]) => values.map(approximate)), 1);
  const outline = ({ values = [] }: Series) =>
    values.map((value, i) => `V${-Math.max(approximate(value) / most, 0)}H${i + 1}`).join("");
  const follow = (lane: Series, event: MouseEvent) => {
    const edge = (event.currentTarget as Element).getBoundingClientRect();
    const step = Math.floor(((event.clientX - edge.left) / edge.width) * stepCount);
    setHover({ lane, step, x: event.clientX, y: event.clientY });
  };
  const step = formatValue(toMs(reply.stepNs), "milliseconds");
  const hoverTime = edges[hover?.step ?? 0] ?? range.from;
  return (
    <div class="scrolling">
      <h2>
        {formatRange(range, isUtc())}, in steps of {step}. Drag over the chart above for finer ones.
      </h2>
      <table class="data" aria-label="Timeline">
        <tbody>
          {lanes.map(([title, lane], index) => (
            <tr key={index}>
              <th scope="row" class="lane-title">
                <span class="clipped">{shorten(title, 60)}</span>
              </th>
              <td
                onMouseMove={(e) => follow(lane, e)}
                onMouseLeave={() => setHover(undefined)}
                class="lane"
              >
                <svg viewBox={`0 -1 ${stepCount} 1`} preserveAspectRatio="none" aria-hidden="true">
                  <path d={`M0,0${outline(lane)}V0z`} />
                </svg>
              </td>
              <td class="number short">{formatInt(lane.total, unit)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {hover && (
        <Tooltip x={hover.x} y={hover.y}>
          <div class="muted">
            {formatTime(hoverTime, isUtc())}.{String(Math.floor(hoverTime % 1000)).padStart(3, "0")}
          </div>
          {formatInt(hover.lane.values?.[hover.step], unit)}
        </Tooltip>
      )}
    </div>
  );
}

export function Timeline({ at }: { at: Place }) {
  const query = useCall("GetSeries", {
    selection: selectionOf(at),
    sampleTimes: true,
    function: at.group ? "" : at.function,
    groupBy: [at.split || THREAD],
    maxSteps: STEPS,
    limit: LANES,
  });
  return (
    <>
      {!at.group && <FunctionBar />}
      <Answer query={query} evenEmpty>
        {(reply) => {
          const why = reply.summary?.noMatch;
          if (!why) return <Lanes reply={reply} />;
          if (why.part !== "sample_times") return <Nothing why={why} />;
          return (
            <Notice title="These samples have no times">
              <p>
                Only profiles sent as OTLP keep a time for each sample. The chart above shows cost
                profile by profile.
              </p>
            </Notice>
          );
        }}
      </Answer>
    </>
  );
}
