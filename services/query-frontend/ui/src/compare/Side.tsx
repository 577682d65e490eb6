// One side of a comparison: what it selects, and what that came to.
import { type Query, useCall } from "../lib/api";
import { formatExact, formatLevel, sentence, shorten } from "../lib/format";
import type { SeriesReply, Summary } from "../lib/messages";
import type { Place } from "../lib/place";
import { partOf, rangeOf, selectionOf, sourceOf, stepsFor } from "../lib/selection";
import type { Range } from "../lib/time";
import { SourcePicker, typeTitle } from "../parts/pickers";
import { RangePicker } from "../parts/RangePicker";
import { SelectorInput } from "../parts/SelectorInput";
import { levelsOf } from "../parts/steps";
import { TimeChart } from "../parts/TimeChart";

interface Props {
  title: string;
  side: Place;
  summary?: Summary;
  series: Query<SeriesReply>;
  top: number;
  onSource: (service: string, file: string) => void;
  onSelector: (selector: string) => void;
  onRange: (from: string, to: string) => void;
  onPick: (part: Range) => void;
}

export function useSeries(side: Place): Query<SeriesReply> {
  const range = rangeOf(side);
  const request = { selection: selectionOf(side, range), maxSteps: stepsFor(range) };
  return useCall("GetSeries", side.file ? null : request);
}

export const peakOf = ({ data }: Query<SeriesReply>) =>
  Math.max(0, ...(data ? levelsOf(data.series?.[0]?.values, data) : []));

export function Side({ title, side, summary, series, top, ...on }: Props) {
  const { data, loading } = series;
  const values = data?.series?.[0]?.values;
  const why = summary?.noMatch;
  return (
    <section class="card side" aria-label={title}>
      <div class="row">
        <SourcePicker
          label={title}
          service={side.service}
          file={side.file}
          onChange={on.onSource}
        />
        {!side.file && (
          <RangePicker
            label={`${title} range`}
            from={side.from}
            to={side.to}
            onChange={on.onRange}
          />
        )}
        <span class="spacer" />
        {summary && !why && (
          <output aria-label="Total" title={formatExact(summary.total, summary.type?.unit)}>
            <strong>{formatLevel(summary, summary.type)}</strong>
          </output>
        )}
      </div>
      <SelectorInput
        label={`${title} selector`}
        value={side.selector}
        source={sourceOf(side)}
        onCommit={on.onSelector}
      />
      {data && values && (
        <div class="answer" aria-busy={loading}>
          <TimeChart
            label={`${title} over time`}
            at={side}
            reply={data}
            lines={[{ title: typeTitle(data.summary?.type), values }]}
            height={76}
            top={top}
            part={partOf(side)}
            onPick={on.onPick}
          />
        </div>
      )}
      {why && <p class="note">{shorten(sentence(why.message ?? "nothing matches"), 400)}</p>}
    </section>
  );
}
