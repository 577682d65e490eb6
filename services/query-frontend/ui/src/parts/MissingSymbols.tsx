// The binaries whose frames show as offsets, by cost, and how to name them.
import { useCall } from "../lib/api";
import { formatPercent, share, shorten } from "../lib/format";
import type { Calls, Graph, Selection, UnnamedBinary } from "../lib/messages";
import { place } from "../lib/place";
import { Failure } from "./Answer";
import { CostCell } from "./cells";
import { CopyButton } from "./controls";

const ROWS = 20;

type Reply = Calls["ListMissingSymbols"][1];

/** Whether it is worth asking: a frame without a name reads like `libc.so.6+0x9a1b0`. */
export const showsOffsets = (graph: Graph | undefined) =>
  Boolean(graph?.names?.some((name) => /(^|\+)0x[0-9a-f]+$/.test(name)));

function uploadCommand(): string {
  const here = (location.origin + location.pathname).replace(/\/$/, "");
  // This is pasted into a shell, so a link must not be able to put code in it.
  const url = /^[\w:/.[\]-]+$/.test(here) ? here : "URL";
  const tenant = /^[\w.-]+(?=\||$)/.exec(place().tenant)?.[0];
  return `flarestack symbols upload --url ${url}${tenant ? ` --tenant ${tenant}` : ""} FILE`;
}

function advice({ buildId, hasSymbols }: UnnamedBinary): string {
  if (!buildId) return "None: link it with --build-id";
  return hasSymbols ? "Its symbols lack these frames: upload its debug file" : "";
}

function Ranking({ reply }: { reply: Reply }) {
  const { binaries = [], binaryCount = 0, summary } = reply;
  const command = uploadCommand();
  return (
    <div class="column">
      <section class="card flush wide-table">
        <table class="data roomy" aria-label="Binaries without symbols">
          <thead>
            <tr>
              <th>Binary</th>
              <th>Build ID</th>
              <th>Services</th>
              <th class="number">Self</th>
              <th class="number">Total</th>
            </tr>
          </thead>
          <tbody>
            {binaries.map((binary) => (
              <tr key={`${binary.buildId} ${binary.binary}`}>
                <th scope="row">{shorten(binary.binary || "Unknown", 80)}</th>
                <td>
                  <span class="name">{shorten(binary.buildId ?? "", 128)}</span>
                  <div class="muted">{advice(binary)}</div>
                </td>
                <td class="prose muted">{shorten(binary.services?.join(", ") ?? "", 200)}</td>
                <CostCell value={binary.self} summary={summary} />
                <CostCell value={binary.total} summary={summary} />
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      <p>
        {binaryCount > binaries.length && `${binaryCount - binaries.length} more cost less. `}
        Upload the unstripped binary or its debug file. It names past profiles too.
      </p>
      <div class="row">
        <pre>{command}</pre>
        <CopyButton label="Copy" title="Copy the command" text={() => command} />
      </div>
    </div>
  );
}

/** Shows nothing while every binary has its symbols. */
export function MissingSymbols({ selection, open }: { selection: Selection; open?: boolean }) {
  const { data, error, loading } = useCall("ListMissingSymbols", { selection, limit: ROWS });
  if (error) return <Failure error={error} />;
  if (!data?.binaryCount) return null;
  const count = data.binaryCount;
  const binaries = count === 1 ? "1 binary lacks" : `${count} binaries lack`;
  return (
    <details class="missing-symbols" open={open} aria-busy={loading}>
      <summary class="note">
        {binaries} symbols: {formatPercent(share(data.unnamed, data.summary?.total))} of the cost is
        in frames without names.
      </summary>
      <Ranking reply={data} />
    </details>
  );
}
