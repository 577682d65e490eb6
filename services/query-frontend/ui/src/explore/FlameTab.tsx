// The flame graph and the table. They share the search, the zoom and the chosen function.
import { useMemo } from "preact/hooks";
import { useZoomedTree } from "../flame/detail";
import { FlameGraph } from "../flame/FlameGraph";
import { Tree } from "../flame/tree";
import { costWording } from "../flame/wording";
import { type Query, useCall } from "../lib/api";
import { formatInt, formatPercent, share } from "../lib/format";
import type { Calls } from "../lib/messages";
import { go, link, type Place } from "../lib/place";
import { searchExpression } from "../lib/search";
import { Answer, Failure } from "../parts/Answer";
import { FunctionBar } from "../parts/FunctionBar";
import { useSettled } from "../parts/hooks";
import { GraphAndTable, ViewOptions } from "../parts/ViewOptions";
import { FunctionTable } from "./FunctionTable";

interface Props {
  at: Place;
  request: Calls["GetFlameGraph"][0];
  whole: Query<Calls["GetFlameGraph"][1]>;
  labels: string[];
}

function Graph({ at, request, whole }: Props) {
  const { tree, detail } = useZoomedTree(
    whole,
    at.zoom,
    (zoom) => useCall("GetFlameGraph", zoom && { ...request, view: { ...request.view, zoom } }),
    (reply) => new Tree(reply.graph ?? {}),
  );
  const summary = whole.data?.summary;
  const wording = useMemo(() => tree && costWording(tree, summary), [tree, summary]);
  if (detail.error) return <Failure error={detail.error} />;
  return (
    <Answer query={{ ...whole, data: tree && wording && { tree, wording } }}>
      {(ready) => (
        <FlameGraph
          {...ready}
          label="Flame graph"
          zoom={at.zoom}
          selected={at.function}
          search={at.search}
          colorBy={at.color}
          onZoom={(zoom) => go({ zoom })}
          onPick={(zoom, name) => go({ zoom, function: at.root && zoom.length === 1 ? "" : name })}
        />
      )}
    </Answer>
  );
}

/** The server counts the matches, since the graph lacks the smallest. */
function Matched({ request, search }: { request: Props["request"]; search: string }) {
  const { selection, view } = request;
  const { data, loading } = useCall("GetFlameGraph", { selection, view, maxNodes: 1, search });
  if (!data) return null;
  const { matched, summary } = data;
  return (
    <output aria-label="Matched" aria-busy={loading}>
      <strong>{formatPercent(share(matched, summary?.total))}</strong>{" "}
      <span class="muted">matched, {formatInt(matched, summary?.type?.unit)}</span>
    </output>
  );
}

export function FlameTab(props: Props) {
  const { at, request, labels } = props;
  const search = searchExpression(useSettled(at.search));
  return (
    <>
      <ViewOptions labels={labels} colorable>
        {search && <Matched request={request} search={search} />}
      </ViewOptions>
      <FunctionBar floating>
        <a class="button" href={link({ tab: "calls" })}>
          Who calls it?
        </a>
      </FunctionBar>
      <GraphAndTable
        graph={<Graph {...props} />}
        table={<FunctionTable at={at} zoom={at.zoom} search={search} />}
      />
    </>
  );
}
