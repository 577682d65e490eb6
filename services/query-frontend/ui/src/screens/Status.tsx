import { useCall } from "../lib/api";
import { approximate, formatExact, formatInt, sampleType, shorten } from "../lib/format";
import type { Status as Reply, Service } from "../lib/messages";
import { linkTo, place } from "../lib/place";
import { during, isUtc, rangeChange, rangeOf } from "../lib/selection";
import { formatSpan, formatTime, HOUR, MINUTE, toMs } from "../lib/time";
import { Answer, Failure, Notice } from "../parts/Answer";
import { MissingSymbols } from "../parts/MissingSymbols";
import { Rejections, useRejections } from "./Rejections";

/** The slowest SDK sends once a minute. */
const QUIET_AFTER = 3 * MINUTE;

function Sender({ service, now }: { service: Service; now: number }) {
  const { name = "", types = [], firstNs, lastNs, profiles, bytes } = service;
  const last = toMs(lastNs);
  const quiet = now - last > QUIET_AFTER;
  const to = Math.ceil((last + 1) / MINUTE) * MINUTE;
  const when = quiet ? rangeChange({ from: to - HOUR, to }) : {};
  return (
    <tr>
      <th scope="row">
        <a class="service" href={linkTo("explore", { service: name, ...when })}>
          {shorten(name, 40)}
        </a>
      </th>
      <td title={formatTime(last, isUtc())}>
        <span class={quiet ? "state quiet" : "state"}>{quiet ? "Quiet" : "Sending"}</span>{" "}
        <span class="muted">{formatSpan(Math.max(now - last, 0))} ago</span>
      </td>
      <td class="prose muted">{shorten([...new Set(types.map(sampleType))].join(", "), 200)}</td>
      <td class="number">{formatTime(toMs(firstNs), isUtc()).slice(0, 16)}</td>
      <td class="number">{formatExact(profiles)}</td>
      <td class="number">{formatInt(bytes, "bytes")}</td>
    </tr>
  );
}

function Refused() {
  const query = useRejections();
  if (query.error?.code === "not_found")
    return <p class="note">Each distributor lists what it rejected, at /ingest/rejections.</p>;
  if (query.error) return <Failure error={query.error} />;
  if (!query.data) return null;
  const { rejections } = query.data;
  if (rejections?.length) return <Rejections list={rejections} />;
  return <p class="muted">Nothing has been rejected since the server started.</p>;
}

function Report({ reply }: { reply: Reply }) {
  const { services = [], profiles, bytes, retentionNs } = reply;
  const now = toMs(reply.nowNs);
  const sending = services.filter(({ lastNs }) => now - toMs(lastNs) <= QUIET_AFTER).length;
  const facts = [
    ["Services sending", `${sending} of ${services.length}`],
    ["Profiles stored", formatExact(profiles)],
    ["Storage used", formatInt(bytes, "bytes")],
    ["Retention", approximate(retentionNs) ? formatSpan(toMs(retentionNs)) : "For ever"],
  ];
  return (
    <div class="column">
      <dl class="facts">
        {facts.map(([title, value]) => (
          <div class="card" key={title}>
            <dt>{title}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <Refused />
      {services.length > 0 && <MissingSymbols selection={during(rangeOf(place()))} open />}
      <section class="card flush wide-table">
        {services.length ? (
          <table class="data roomy" aria-label="Senders">
            <thead>
              <tr>
                <th>Service</th>
                <th>Last profile</th>
                <th>Types</th>
                <th class="number">Since</th>
                <th class="number">Profiles</th>
                <th class="number">Stored</th>
              </tr>
            </thead>
            <tbody>
              {services.map((service) => (
                <Sender key={service.name} service={service} now={now} />
              ))}
            </tbody>
          </table>
        ) : (
          <Notice title="Nobody has sent a profile">
            <a class="button" href={linkTo("setup")}>
              Set up a service
            </a>
          </Notice>
        )}
      </section>
    </div>
  );
}

export function Status() {
  const query = useCall("GetStatus", {});
  const { version, tenant } = query.data ?? {};
  return (
    <>
      <div class="row heading">
        <h1>Status</h1>
        <span class="muted">{version && `Flarestack ${version}, tenant ${tenant}`}</span>
      </div>
      <Answer query={query}>{(reply) => <Report reply={reply} />}</Answer>
    </>
  );
}
