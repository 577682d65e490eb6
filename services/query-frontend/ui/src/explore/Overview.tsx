// The chart above Explore's views, and its split by a label.
import { useCall } from "../lib/api";
import { formatLevel, formatPercent, share, shorten } from "../lib/format";
import type { Series, SeriesReply } from "../lib/messages";
import { go, link, type Place } from "../lib/place";
import {
  isUtc,
  partOf,
  partParam,
  rangeChange,
  rangeOf,
  selectionOf,
  stepsFor,
} from "../lib/selection";
import { withLabel } from "../lib/selector";
import { formatRange } from "../lib/time";
import { Answer } from "../parts/Answer";
import { PlaceSelect } from "../parts/controls";
import { labelOptions, typeTitle } from "../parts/pickers";
import { type Line, Swatch, TimeChart } from "../parts/TimeChart";

export const MAX_LINES = 8;

const labelValue = (series: Series) => series.labels?.[0]?.value ?? "";

export function linesOf(reply: SeriesReply): Line[] {
  const { series = [], other, seriesCount = 0 } = reply;
  const unlabelled = series.length > 1 ? "(none)" : typeTitle(reply.summary?.type);
  const lines = series.map((one) => ({ title: labelValue(one) || unlabelled, values: one.values }));
  const rest = { title: `${seriesCount - series.length} others`, values: other?.values };
  return seriesCount > series.length ? [...lines, rest] : lines;
}

export function Legend({ at, reply }: { at: Place; reply: SeriesReply }) {
  const { series = [], summary } = reply;
  return (
    <ul class="legend" aria-label={`Values of ${at.split}`}>
      {linesOf(reply).map(({ title }, index) => {
        const one = series[index];
        const cost = one ?? reply.other ?? {};
        const only = (operator: string) =>
          withLabel(at.selector, at.split, one ? labelValue(one) : "", operator);
        const compare = { screen: "compare", selector: only("="), base_selector: only("!=") };
        return (
          <li key={index}>
            <Swatch index={index} />
            {one ? (
              <a class="clipped" title="Show only this" href={link({ selector: only("=") })}>
                {shorten(title, 60)}
              </a>
            ) : (
              <span class="clipped">{title}</span>
            )}
            <span class="number">{formatLevel(cost, summary?.type)}</span>
            <span class="percent">{formatPercent(share(cost.total, summary?.total))}</span>
            {one && series.length > 1 && (
              <a class="aside" href={link({ ...compare, normalize: "share", zoom: [] })}>
                vs rest
              </a>
            )}
          </li>
        );
      })}
    </ul>
  );
}

function Picked({ at }: { at: Place }) {
  const part = partOf(at);
  if (!part) return <span class="muted hint">Drag over the chart to look at a part of it</span>;
  const compare = { ...rangeChange(part), screen: "compare", shift: "period", zoom: [] };
  return (
    <>
      <button type="button" class="chip" title="Show it all" onClick={() => go({ part: "" })}>
        {formatRange(part, isUtc())} ×
      </button>
      <a class="button" href={link(rangeChange(part))}>
        Zoom in
      </a>
      <a class="button primary" href={link(compare)}>
        What changed here?
      </a>
    </>
  );
}

export function Overview({ at, labels }: { at: Place; labels: string[] }) {
  const range = rangeOf(at);
  const query = useCall("GetSeries", {
    selection: selectionOf(at, range),
    maxSteps: stepsFor(range),
    groupBy: at.split ? [at.split] : [],
    limit: MAX_LINES,
  });
  // The views below say what is wrong with the selection, and once is enough.
  if (query.data?.summary?.noMatch || (query.error?.code === "invalid_argument" && !at.split))
    return null;
  return (
    <section class="card overview">
      <div class="row">
        <PlaceSelect label="Split by" name="split" options={labelOptions("Nothing", labels)} />
        <span class="spacer" />
        <Picked at={at} />
      </div>
      <Answer query={query}>
        {(reply) => (
          <div class="chart-and-legend">
            <TimeChart
              label="Cost over time"
              at={at}
              reply={reply}
              lines={linesOf(reply)}
              height={116}
              part={partOf(at)}
              onPick={(part) => go({ part: partParam(part) })}
            />
            {at.split && <Legend at={at} reply={reply} />}
          </div>
        )}
      </Answer>
    </section>
  );
}
