import { type Query, useCall } from "../lib/api";
import { formatExact, formatInt, formatLevel, formatRate, hasRate } from "../lib/format";
import type { Summarized } from "../lib/messages";
import { go, link, type Place } from "../lib/place";
import { nodesOf, selectionOf, sourceOf, viewOf } from "../lib/selection";
import { saveExport } from "../lib/transfer";
import { Answer, Notes } from "../parts/Answer";
import { PlaceSelect } from "../parts/controls";
import { type ExportItem, ExportMenu } from "../parts/ExportMenu";
import { FilterChips, FilterMenu } from "../parts/Filters";
import { MissingSymbols, showsOffsets } from "../parts/MissingSymbols";
import { ProfilerSelect } from "../parts/Profiler";
import { SourcePicker, TypePicker, useLabelNames } from "../parts/pickers";
import { SelectorInput } from "../parts/SelectorInput";
import { boxesOf, CallGraph } from "./CallGraph";
import { FlameTab } from "./FlameTab";
import { Calls, History, Lines, OneFunction } from "./OneFunction";
import { Overview } from "./Overview";
import { Spans } from "./Spans";
import { Timeline } from "./Timeline";

const TABS = [
  { id: "", title: "Flame graph" },
  { id: "calls", title: "Callers and callees" },
  { id: "graph", title: "Call graph" },
  { id: "lines", title: "Lines" },
  { id: "history", title: "History", storedOnly: true },
  { id: "timeline", title: "Timeline", storedOnly: true },
  { id: "spans", title: "Spans", storedOnly: true },
];

const AGGREGATIONS = [
  ["", "Default"],
  ["mean", "Mean"],
  ["peak", "Peak"],
  ["last", "Last"],
  ["sum", "Sum"],
] as const;

const FORMATS = [
  ["pprof", "for go tool pprof", "PPROF"],
  ["Folded stacks", "plain text", "FOLDED"],
  ["Speedscope", "JSON", "SPEEDSCOPE"],
  ["Flame graph", "SVG", "SVG"],
  ["Call graph", "for Graphviz", "DOT"],
] as const;

function exportsOf(at: Place, tab: string): ExportItem[] {
  const selection = selectionOf(at);
  // Only the flame graph's tab shows a zoom, or stacks turned over.
  const view = tab ? { ...viewOf(at), inverted: false } : { ...viewOf(at), zoom: at.zoom };
  return [
    ...FORMATS.map(
      ([title, help, format]): ExportItem => [
        title,
        help,
        () =>
          saveExport({
            selection,
            view,
            format: `FORMAT_${format}`,
            maxNodes: format === "DOT" ? Number(boxesOf(at)) : 0,
          }),
      ],
    ),
    ["Go PGO", "the selection, unzoomed", () => saveExport({ selection, format: "FORMAT_PGO" })],
  ];
}

function Total({ query, isFile }: { query: Query<Summarized>; isFile: boolean }) {
  const summary = query.data?.summary;
  if (!summary || summary.noMatch) return null;
  const { total, type, rate = 0 } = summary;
  const how = summary.aggregation?.replace("AGGREGATION_", "").toLowerCase();
  const exact = formatExact(total, type?.unit);
  return (
    <output class="total" aria-label="Total" aria-busy={query.loading} title={exact}>
      {hasRate(summary) && rate ? (
        <>
          <strong>{formatRate(rate, type)}</strong> {formatInt(total, type?.unit)} in all
        </>
      ) : (
        <>
          <strong>{formatLevel(summary, type)}</strong> {isFile || how === "sum" ? "in all" : how}
        </>
      )}
    </output>
  );
}

export function Explore({ at }: { at: Place }) {
  const tabs = TABS.filter(({ storedOnly }) => !(storedOnly && at.file));
  const tab = tabs.find(({ id }) => id === at.tab)?.id ?? "";
  const source = sourceOf(at);
  const labels = useLabelNames({ ...source, type: at.type });
  const flameRequest = {
    selection: selectionOf(at),
    view: viewOf(at),
    maxNodes: nodesOf(at),
    withBinaries: at.color === "binary",
  };
  const flame = useCall("GetFlameGraph", flameRequest);
  const summary = flame.data?.summary;

  // A timeline's samples may be in profiles that began before the range.
  const isEmpty = summary?.noMatch && tab !== "timeline";

  const body = () => {
    if (tab === "graph") return <CallGraph at={at} />;
    if (tab === "timeline") return <Timeline at={at} />;
    if (tab === "spans") return <Spans at={at} />;
    if (tab === "calls") return <OneFunction at={at} view={Calls} />;
    if (tab === "lines") return <OneFunction at={at} view={Lines} />;
    if (tab === "history") return <OneFunction at={at} view={History} />;
    return <FlameTab at={at} request={flameRequest} whole={flame} labels={labels} />;
  };

  return (
    <>
      <div class="row query">
        <SourcePicker
          label="Service"
          service={at.service}
          file={at.file}
          onChange={(service, file) => go({ service, file, selector: "", function: "", zoom: [] })}
        />
        <TypePicker source={source} used={summary?.type} />
        {!at.file && (summary?.type?.kind || at.aggregation) && (
          <PlaceSelect label="Over time" name="aggregation" options={AGGREGATIONS} />
        )}
        {!at.file && <ProfilerSelect labels={labels} />}
        <SelectorInput
          label="Label selector"
          value={at.selector}
          source={source}
          onCommit={(selector) => go({ selector })}
        />
        <FilterMenu />
        <ExportMenu items={exportsOf(at, tab)} />
      </div>
      <FilterChips />
      {!at.file && <Overview at={at} labels={labels} />}
      <Notes summaries={[summary]} />
      {!at.file && showsOffsets(flame.data?.graph) && (
        <MissingSymbols selection={selectionOf(at)} />
      )}
      <section class="card">
        <div class="tabs">
          <nav aria-label="Views">
            {tabs.map(({ id, title }) => (
              <a key={id} href={link({ tab: id })} aria-current={id === tab ? "page" : undefined}>
                {title}
              </a>
            ))}
          </nav>
          <Total query={flame} isFile={Boolean(at.file)} />
        </div>
        {flame.error || isEmpty ? <Answer query={flame}>{() => null}</Answer> : body()}
      </section>
    </>
  );
}
