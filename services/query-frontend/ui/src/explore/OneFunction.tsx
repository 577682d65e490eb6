// The views of one function, beside the table that chooses it.
import type { FunctionComponent } from "preact";
import { useMemo } from "preact/hooks";
import { FlameGraph } from "../flame/FlameGraph";
import { Tree } from "../flame/tree";
import { costWording } from "../flame/wording";
import { useCall } from "../lib/api";
import { formatInt, formatLevel, formatPercent, share } from "../lib/format";
import type { Graph, Summary } from "../lib/messages";
import { go, link, type Place } from "../lib/place";
import { searchExpression } from "../lib/search";
import { partOf, partParam, rangeOf, selectionOf, stepsFor, viewOf } from "../lib/selection";
import { Answer, Notice } from "../parts/Answer";
import { CostCell, Name } from "../parts/cells";
import { SearchBox } from "../parts/controls";
import { FunctionBar } from "../parts/FunctionBar";
import { useSettled } from "../parts/hooks";
import { Swatch, TimeChart } from "../parts/TimeChart";
import { SEARCH_HELP } from "../parts/ViewOptions";
import { FunctionTable } from "./FunctionTable";
import { Legend, linesOf, MAX_LINES } from "./Overview";

interface Props {
  at: Place;
}

export function OneFunction({ at, view: View }: Props & { view: FunctionComponent<Props> }) {
  const search = searchExpression(useSettled(at.search));
  if (at.group && View !== Calls)
    return (
      <Notice title={`This view is of one function, and a frame is now a ${at.group}`}>
        <a class="button" href={link({ group: "", function: "", zoom: [] })}>
          Show functions
        </a>
      </Notice>
    );
  return (
    <>
      <FunctionBar />
      <div class="panes both">
        <div class="pane">
          {at.function ? (
            <View at={at} />
          ) : (
            <Notice title="Which function?">
              <p>Choose one in the table.</p>
            </Notice>
          )}
        </div>
        <div class="pane listing">
          <SearchBox label="Search functions" title={SEARCH_HELP} />
          <FunctionTable at={at} zoom={[]} search={search} />
        </div>
      </div>
    </>
  );
}

function Half({ title, graph, summary }: { title: string; graph?: Graph; summary?: Summary }) {
  const { tree, wording, zoom } = useMemo(() => {
    const made = new Tree(graph ?? {});
    return { tree: made, wording: costWording(made, summary), zoom: [made.name(1)] };
  }, [graph, summary]);
  return (
    <div class="half">
      <h2>{title}</h2>
      <FlameGraph
        label={title}
        tree={tree}
        wording={wording}
        zoom={zoom}
        onPick={(_, name) => name && go({ function: name })}
      />
    </div>
  );
}

export function Calls({ at }: Props) {
  const view = { ...viewOf(at), inverted: false };
  const query = useCall("GetCalls", { selection: selectionOf(at), view, function: at.function });
  return (
    <Answer query={query}>
      {({ callers, callees, summary }) => (
        <>
          <Half title="Callers, nearest first" graph={callers} summary={summary} />
          <Half title="Callees" graph={callees} summary={summary} />
        </>
      )}
    </Answer>
  );
}

export function Lines({ at }: Props) {
  const query = useCall("ListLines", { selection: selectionOf(at), function: at.function });
  return (
    <Answer query={query}>
      {({ lines = [], function: whole, summary }) => {
        if (!lines.some(({ line }) => line))
          return (
            <Notice title="No line numbers">
              <p>This profiler sent none for the function. Its callees show where the cost goes.</p>
            </Notice>
          );
        const ofFunction = { ...summary, total: whole?.total };
        const fraction = formatPercent(share(whole?.total, summary?.total));
        return (
          <div class="scrolling">
            <h2>
              Shares are of the function's {formatInt(whole?.total, summary?.type?.unit)}, which is{" "}
              {fraction} of all
            </h2>
            <table class="data" aria-label="Lines">
              <thead>
                <tr>
                  <th>File</th>
                  <th class="number short">Line</th>
                  <th class="number cost">Self</th>
                  <th class="number cost">Total</th>
                </tr>
              </thead>
              <tbody>
                {lines.map(({ file, line, self, total }) => (
                  <tr key={`${line}:${file}`}>
                    <td>
                      <Name name={file?.replace(/^\//, "") || "unknown"} />
                    </td>
                    <td class="number">{line ?? "–"}</td>
                    <CostCell value={self} summary={ofFunction} />
                    <CostCell value={total} summary={ofFunction} />
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
        );
      }}
    </Answer>
  );
}

export function History({ at }: Props) {
  const range = rangeOf(at);
  const query = useCall("GetSeries", {
    selection: selectionOf(at, range),
    function: at.function,
    maxSteps: stepsFor(range),
    groupBy: at.split ? [at.split] : [],
    limit: MAX_LINES,
  });
  return (
    <Answer query={query}>
      {(reply) => {
        const only = reply.series?.[0] ?? {};
        const isSplit = reply.series?.some(({ labels }) => labels?.length);
        const totalAndSelf = [
          { title: "Total", values: only.values },
          { title: "Self", values: only.selfValues },
        ];
        return (
          <div class="column">
            <TimeChart
              label="The function's cost over time"
              at={at}
              reply={reply}
              lines={isSplit ? linesOf(reply) : totalAndSelf}
              height={260}
              part={partOf(at)}
              onPick={(part) => go({ part: partParam(part) })}
            />
            {isSplit ? (
              <Legend at={at} reply={reply} />
            ) : (
              <p class="row">
                <Swatch index={0} /> Total, {formatLevel(only, reply.summary?.type)}
                <Swatch index={1} /> Self
              </p>
            )}
          </div>
        );
      }}
    </Answer>
  );
}
