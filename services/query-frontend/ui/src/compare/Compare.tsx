import { useEffect, useMemo, useState } from "preact/hooks";
import { More, PAGE, sortOf } from "../explore/FunctionTable";
import { useZoomedTree } from "../flame/detail";
import { FlameGraph } from "../flame/FlameGraph";
import { Tree } from "../flame/tree";
import { call, type Query, useCall } from "../lib/api";
import { sentence } from "../lib/format";
import type { DiffReply, DiffRequest } from "../lib/messages";
import { go, link, type Place, place } from "../lib/place";
import { searchExpression } from "../lib/search";
import { enumValue, nodesOf, partParam, selectionOf, sourceOf, viewOf } from "../lib/selection";
import { withoutLabel } from "../lib/selector";
import { save, saveExport } from "../lib/transfer";
import { Answer, Failure, Notes, Notice } from "../parts/Answer";
import { Segments } from "../parts/controls";
import { type ExportItem, ExportMenu } from "../parts/ExportMenu";
import { FilterChips, FilterMenu } from "../parts/Filters";
import { FunctionBar } from "../parts/FunctionBar";
import { useAction, useSettled } from "../parts/hooks";
import { TypePicker, useLabelNames } from "../parts/pickers";
import { GraphAndTable, ViewOptions } from "../parts/ViewOptions";
import { ChangeTable, changesCsv, changeWording, unitsOf } from "./Changes";
import { peakOf, Side, useSeries } from "./Side";
import {
  ALL_SERVICES,
  baseDuring,
  baselineOf,
  NO_BASELINE,
  previousVersion,
  shiftOf,
  swapped,
  versionLabel,
} from "./sides";

const PRESETS = [
  ["version", "Previous version"],
  ["period", "Period before"],
  ["day", "A day earlier"],
  ["week", "A week earlier"],
  ["month", "A month earlier"],
] as const;
const NORMALIZATIONS = [
  ["per-second", "Per second"],
  ["share", "Share of total"],
  ["absolute", "Absolute"],
] as const;
const MEASURES = [
  ["", "Self"],
  ["total", "Total"],
] as const;
const CSV_ROWS = 100_000;

/** A file need not say how long it took, so it has no rate to compare. */
const normalizeOf = (at: Place) =>
  at.normalize || (at.file || at.base_file ? "share" : "per-second");

interface Props {
  at: Place;
  request: DiffRequest;
}

/** Words an earlier reply by what it was asked, for as long as it stays on screen. */
function useUnits(reply: DiffReply | undefined, at: Place) {
  return useMemo(() => reply && unitsOf(reply, normalizeOf(at)), [reply]);
}

function Graph({ at, request, whole }: Props & { whole: Query<DiffReply> }) {
  const { tree, detail } = useZoomedTree(
    whole,
    at.zoom,
    (zoom) => useCall("Diff", zoom && { ...request, view: { ...request.view, zoom } }),
    ({ graph = {}, baseScale = 0, headScale = 0 }) =>
      new Tree(graph, { base: baseScale, head: headScale }),
  );
  const units = useUnits(whole.data, at);
  const unit = whole.data?.head?.type?.unit;
  const wording = useMemo(() => tree && units && changeWording(tree, units, unit), [tree, units]);
  if (detail.error) return <Failure error={detail.error} />;
  return (
    <Answer query={{ ...whole, data: tree && wording && { tree, wording } }}>
      {(ready) => (
        <FlameGraph
          {...ready}
          label="Differential flame graph"
          zoom={at.zoom}
          selected={at.function}
          search={at.search}
          onZoom={(zoom) => go({ zoom })}
          onPick={(zoom, name) => go({ zoom, function: at.root && zoom.length === 1 ? "" : name })}
        />
      )}
    </Answer>
  );
}

const tableRequest = ({ at, request }: Props, search: string, limit: number): DiffRequest => ({
  ...request,
  view: { ...request.view, zoom: at.zoom },
  maxNodes: 1,
  sort: sortOf(at),
  search: searchExpression(search),
  limit,
});

function Table(props: Props) {
  const { at } = props;
  const [limit, setLimit] = useState(PAGE);
  const query = useCall("Diff", tableRequest(props, useSettled(at.search), limit));
  const units = useUnits(query.data, at);
  return (
    <Answer query={query}>
      {(reply) => (
        <div class="change-tables">
          {units && <ChangeTable reply={reply} units={units} byTotal={at.sort === "total"} />}
          <More
            shown={reply.functions?.length ?? 0}
            count={reply.functionCount}
            noun="function"
            onMore={() => setLimit(limit * 4)}
          />
        </div>
      )}
    </Answer>
  );
}

function exportsOf(props: Props): ExportItem[] {
  const { baseline, head, normalization } = props.request;
  const all = tableRequest(props, props.at.search, CSV_ROWS);
  const { view } = all;
  const format = "FORMAT_PPROF";
  const svg = { selection: head, baseline, view, normalization, format: "FORMAT_SVG" };
  return [
    ["Table", "CSV", async () => save("changes.csv", changesCsv(await call("Diff", all)))],
    ["Flame graph", "SVG", () => saveExport(svg)],
    ["Before", "pprof", () => saveExport({ selection: baseline, view, format })],
    ["After", "pprof", () => saveExport({ selection: head, view, format })],
  ];
}

function Presets({ at, labels }: { at: Place; labels: string[] }) {
  const { busy, error, run, dismiss } = useAction();
  useEffect(dismiss, [at]);
  const label = versionLabel(labels);
  const byVersion = label && at.base_selector.includes(label) && at.selector.includes(label);
  const choose = (preset: string) => {
    // A version that did not run a day earlier would leave the baseline empty.
    const selector = byVersion ? withoutLabel(at.selector, label) : at.selector;
    if (preset !== "version") go({ ...NO_BASELINE, selector, shift: preset, normalize: "" });
    else
      run(async () => {
        const change = await previousVersion(at);
        if (place() === at) go(change);
      });
  };
  return (
    <>
      <Segments
        label="Compare with"
        value={busy || (byVersion && !shiftOf(at)) ? "version" : shiftOf(at)}
        options={PRESETS}
        onChange={choose}
      />
      {error && (
        <p class="note last" role="alert">
          {sentence(error.message)}
        </p>
      )}
    </>
  );
}

function Sides({ at, reply }: { at: Place; reply?: DiffReply }) {
  const [before, after] = [useSeries(baselineOf(at)), useSeries(at)];
  const top = Math.max(peakOf(before), peakOf(after));
  return (
    <div class="sides">
      <Side
        title="Before"
        side={baselineOf(at)}
        summary={reply?.baseline}
        series={before}
        top={top}
        onSource={(service, file) =>
          go({ base_service: file ? "" : service || ALL_SERVICES, base_file: file })
        }
        onSelector={(selector) => go({ base_selector: selector || "{}" })}
        onRange={(from, to) => go({ base_from: from, base_to: to, shift: "" })}
        onPick={(part) => go(baseDuring(part))}
      />
      <Side
        title="After"
        side={at}
        summary={reply?.head}
        series={after}
        top={top}
        onSource={(service, file) =>
          go({ service, file, zoom: [], selector: "", base_selector: "" })
        }
        onSelector={(selector) => go({ selector })}
        onRange={(from, to) => go({ from, to, part: "" })}
        onPick={(part) => go({ part: partParam(part) })}
      />
    </div>
  );
}

export function Compare({ at }: { at: Place }) {
  const labels = useLabelNames(sourceOf(at));
  const request = {
    baseline: selectionOf(baselineOf(at)),
    head: selectionOf(at),
    view: viewOf(at),
    normalization: enumValue("NORMALIZATION", normalizeOf(at)) ?? "",
    maxNodes: nodesOf(at),
    limit: 1,
  };
  const whole = useCall("Diff", request);
  const { baseline, head } = whole.data ?? {};
  const explore = { ...NO_BASELINE, screen: "explore", normalize: "", zoom: [] };
  return (
    <>
      <div class="row query">
        <TypePicker source={sourceOf(at)} used={head?.type} />
        {!at.file && <Presets at={at} labels={labels} />}
        <button type="button" onClick={() => go(swapped(at))}>
          Swap sides
        </button>
        <span class="spacer" />
        <FilterMenu />
        <ExportMenu items={exportsOf({ at, request })} />
      </div>
      <FilterChips />
      <Sides at={at} reply={whole.data} />
      <Notes summaries={[baseline, head]} />
      <section class="card">
        {whole.error ? (
          <Failure error={whole.error} />
        ) : baseline?.noMatch || head?.noMatch ? (
          <Notice title={`Nothing to compare: “${head?.noMatch ? "After" : "Before"}” is empty`}>
            <p>Change its range or labels above, or choose another preset.</p>
          </Notice>
        ) : (
          <>
            <div class="row tabs">
              <Segments
                label="Normalise"
                value={normalizeOf(at)}
                options={NORMALIZATIONS}
                onChange={(normalize) => go({ normalize })}
              />
              <Segments
                label="Rank by"
                value={at.sort}
                options={MEASURES}
                onChange={(sort) => go({ sort })}
              />
              <span class="spacer" />
              <span class="key muted">
                shrank <span class="ramp" /> grew
              </span>
            </div>
            <ViewOptions labels={labels} />
            <FunctionBar floating>
              <a class="button" href={link({ ...explore, tab: "calls" })}>
                Who calls it?
              </a>
            </FunctionBar>
            <GraphAndTable
              graph={<Graph at={at} request={request} whole={whole} />}
              table={<Table at={at} request={request} />}
            />
          </>
        )}
      </section>
    </>
  );
}
