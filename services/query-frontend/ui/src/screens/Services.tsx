// The first screen: who costs what, what changed, and where it goes.
import { useEffect, useState } from "preact/hooks";
import { More, PAGE } from "../explore/FunctionTable";
import { RecentFindings } from "../insight/Findings";
import { useCall } from "../lib/api";
import {
  approximate,
  formatExact,
  formatLevel,
  formatPercent,
  plural,
  share,
  shorten,
} from "../lib/format";
import type { Calls, Service, Usage } from "../lib/messages";
import { go, linkTo, now, type Place } from "../lib/place";
import { during, rangeOf } from "../lib/selection";
import { withBraces } from "../lib/selector";
import { MINUTE, toMs } from "../lib/time";
import { Answer, Notes, Nothing, Notice } from "../parts/Answer";
import { Bar, Growth, Name, Sparkline } from "../parts/cells";
import { SearchBox } from "../parts/controls";
import { useSettled } from "../parts/hooks";
import { TypePicker, typeTitle } from "../parts/pickers";
import { SelectorInput } from "../parts/SelectorInput";
import { rangeIn, ratesOf } from "../parts/steps";
import { Setup } from "./Setup";

type Reply = Calls["ListServices"][1];

/** The last step is still filling, and the first may be cut: they would draw false dips. */
function trend(usage: Usage, reply: Reply): number[] {
  const { values = [], type } = usage;
  const range = rangeIn(reply.summary);
  return (type?.kind ? values.map(approximate) : ratesOf(values, reply, range, type)).slice(1, -1);
}

function Change({ usage, address }: { usage?: Usage; address: string }) {
  if (!usage) return null;
  const before = usage.isNew ? 0 : approximate(usage.previousTotal);
  return (
    <a href={address} title="Against the period before. Click to see what changed.">
      <Growth before={before} after={approximate(usage.total)} />
    </a>
  );
}

function Row({ at, service, reply }: { at: Place; service: Service; reply: Reply }) {
  const { name = "", cost, memory } = service;
  const { type, selector } = at;
  const to = (screen: string, more = {}) =>
    linkTo(screen, { service: name, type: cost && type, selector, ...more });
  const top = cost?.topFunction;
  const level = (usage: Usage) => (
    <span title={formatExact(usage.total, usage.type?.unit)}>{formatLevel(usage, usage.type)}</span>
  );
  return (
    <tr>
      <th scope="row">
        <a class="clipped service" href={to("explore")} title={shorten(name, 400)}>
          {shorten(name, 200)}
        </a>
      </th>
      <td class="number cost">
        <Bar fraction={share(cost?.total, reply.services?.[0]?.cost?.total)} />
        {cost ? level(cost) : "–"}
      </td>
      <td class="optional">
        <a href={to("explore")} tabIndex={-1} aria-label={`Explore ${shorten(name, 100)}`}>
          {cost && <Sparkline values={trend(cost, reply)} />}
        </a>
      </td>
      <td class="number">
        <Change usage={cost} address={to("compare")} />
      </td>
      <td class="number optional">
        {memory ? <a href={to("explore", { type: "heap" })}>{level(memory)}</a> : "–"}
      </td>
      <td class="number optional">
        <Change usage={memory} address={to("compare", { type: "heap" })} />
      </td>
      <td class="biggest">
        {top && (
          <a class="row nowrap" href={to("explore", { function: top.name })}>
            <span class="percent">{formatPercent(share(top.self, cost.total))}</span>{" "}
            <Name name={top.name} />
          </a>
        )}
      </td>
    </tr>
  );
}

/** On a new server an hour is mostly empty, which would make every figure too small. */
function useYoungRange(at: Place, services: Service[] | undefined) {
  useEffect(() => {
    if (at.from || at.to || !services?.length) return;
    const age = now() - Math.min(...services.map(({ firstNs }) => toMs(firstNs)));
    if (age < 15 * MINUTE) go({ from: age < 5 * MINUTE ? "now-5m" : "now-15m" }, "replace");
  }, [services]);
}

export function Services({ at }: { at: Place }) {
  const [limit, setLimit] = useState(PAGE);
  const source = during(rangeOf(at));
  const prefix = useSettled(at.search);
  const query = useCall("ListServices", {
    selection: { ...source, type: at.type, selector: withBraces(at.selector) },
    prefix,
    limit,
    withMemory: true,
    withTrend: true,
    withTopFunction: true,
  });
  const summary = query.data?.summary;
  useYoungRange(at, prefix || at.selector ? undefined : query.data?.services);
  if (summary?.noMatch?.part === "tenant") return <Setup at={at} waiting={query} />;

  const table = (reply: Reply) => {
    const { services = [], serviceCount } = reply;
    if (summary?.noMatch && !services.length) return <Nothing why={summary.noMatch} />;
    if (!services.length)
      return (
        <Notice title="No service's name begins so">
          <p>Clear the box above to list them all.</p>
        </Notice>
      );
    return (
      <>
        <table class="data services" aria-label="Services">
          <thead>
            <tr>
              <th class="first">Service</th>
              <th class="number cost">{typeTitle(summary?.type) || "Cost"}</th>
              <th class="trend optional">Trend</th>
              <th class="number change">Change</th>
              <th class="number change optional">Memory</th>
              <th class="number change optional">Change</th>
              <th class="biggest">Biggest function</th>
            </tr>
          </thead>
          <tbody>
            {services.map((service) => (
              <Row key={service.name} at={at} service={service} reply={reply} />
            ))}
          </tbody>
        </table>
        <More
          shown={services.length}
          count={serviceCount}
          noun="service"
          onMore={() => setLimit(limit * 4)}
        />
      </>
    );
  };

  return (
    <>
      <div class="row heading">
        <h1>{query.data ? plural(query.data.serviceCount ?? 0, "service") : "Services"}</h1>
        {summary?.total && !prefix && (
          <span class="muted">{formatLevel(summary, summary.type)} in all</span>
        )}
        <span class="spacer" />
        <a href={linkTo("setup")}>Add a service</a>
      </div>
      <div class="row query">
        <SearchBox label="Service name" />
        <TypePicker source={source} used={summary?.type} />
        <SelectorInput
          label="Label selector"
          value={at.selector}
          source={source}
          onCommit={(selector) => go({ selector })}
        />
      </div>
      <Notes summaries={[summary]} />
      {!prefix && !at.selector && <RecentFindings />}
      <section class="card flush">
        <Answer query={query} evenEmpty>
          {table}
        </Answer>
      </section>
    </>
  );
}
