import { useState } from "preact/hooks";
import { useCall } from "../lib/api";
import { link, type Place } from "../lib/place";
import { isUtc, selectionOf } from "../lib/selection";
import { traceLink } from "../lib/settings";
import { formatTime, toMs } from "../lib/time";
import { Answer, Notice } from "../parts/Answer";
import { CostCell } from "../parts/cells";
import { More, PAGE } from "./FunctionTable";

function TraceLink({ traceId, spanId }: { traceId: string; spanId: string }) {
  const address = traceLink(traceId, spanId);
  if (!address) return null;
  return (
    <a href={address} target="_blank" rel="noreferrer">
      Open trace
    </a>
  );
}

export function Spans({ at }: { at: Place }) {
  const [limit, setLimit] = useState(PAGE);
  const query = useCall("ListSpans", { selection: selectionOf(at), limit });
  const only = (span: string, trace: string) => link({ span, trace, tab: "", zoom: [] });
  return (
    <Answer query={query} evenEmpty>
      {({ spans = [], spanCount, summary }) =>
        spans.length ? (
          <div class="scrolling">
            <h2>
              The costliest spans. Choose one for its flame graph.
              {!traceLink("0", "0") && " Settings can link them to your tracing tool."}
            </h2>
            <table class="data roomy" aria-label="Spans">
              <thead>
                <tr>
                  <th>Span</th>
                  <th>Trace</th>
                  <th>First seen</th>
                  <th class="number cost">Cost</th>
                  <th />
                </tr>
              </thead>
              <tbody>
                {spans.map(({ spanId = "", traceId = "", timeNs, total }) => (
                  <tr key={spanId + traceId}>
                    <td class="name">
                      <a href={only(spanId, "")}>{spanId}</a>
                    </td>
                    <td class="name">{traceId && <a href={only("", traceId)}>{traceId}</a>}</td>
                    <td>{formatTime(toMs(timeNs), isUtc())}</td>
                    <CostCell value={total} summary={summary} />
                    <td class="number">
                      <TraceLink traceId={traceId} spanId={spanId} />
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
            <More
              shown={spans.length}
              count={spanCount}
              noun="span"
              onMore={() => setLimit(limit * 4)}
            />
          </div>
        ) : (
          <Notice title="These samples belong to no span">
            <p>Turn on span profiles in the SDK, which then labels samples with span_id.</p>
          </Notice>
        )
      }
    </Answer>
  );
}
