// The states that every view shares: loading, failed, empty, and out of date.
import type { ComponentChildren } from "preact";
import type { ApiError, Query } from "../lib/api";
import { sentence, shorten } from "../lib/format";
import type { NoMatch, Summary } from "../lib/messages";
import { type Change, link, linkTo, place, refresh } from "../lib/place";
import { rangeChange } from "../lib/selection";
import { server } from "../lib/settings";
import { MINUTE, toMs } from "../lib/time";
import { TenantForm } from "./Tenant";

export function Notice({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="notice">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

const ADVICE = new Map([
  ["unreachable", "Check that Flarestack is running, and your connection to it."],
  ["invalid_argument", "Correct it above, or go back."],
  ["deadline_exceeded", "Choose a shorter range or one service."],
  ["resource_exhausted", "Choose a shorter range or one service."],
  ["permission_denied", "Choose another tenant, or sign in as somebody who may."],
  ["unavailable", "This usually passes within seconds."],
]);

export function Failure({ error }: { error: ApiError }) {
  if (server.multitenancy && !place().tenant && error.message.includes("X-Scope-OrgID"))
    return (
      <Notice title="Whose profiles do you want to see?">
        <TenantForm />
      </Notice>
    );
  return (
    <div class="notice failure" role="alert">
      <strong>{sentence(error.message)}</strong>
      <p>{ADVICE.get(error.code)}</p>
      <button type="button" onClick={refresh}>
        Try again
      </button>
    </div>
  );
}

export type Remedy = [title: string, address: string];

function remedies(why: NoMatch): Remedy[] {
  const near = (key: keyof Change) =>
    (why.near ?? []).slice(0, 5).map((name): Remedy => [name, link({ [key]: name, zoom: [] })]);
  const clear = (title: string, change: Change): Remedy[] => [[title, link(change)]];
  switch (why.part) {
    case "tenant":
      return [["Set up a service", linkTo("setup")]];
    case "range": {
      const to = Math.ceil((toMs(why.lastNs) + 1) / MINUTE) * MINUTE;
      const from = Math.max(to - 60 * MINUTE, Math.floor(toMs(why.firstNs) / MINUTE) * MINUTE);
      return why.lastNs ? clear("Show the latest profiles", rangeChange({ from, to })) : [];
    }
    case "service":
      return [...near("service"), ["List the services", linkTo("services")]];
    case "type":
    case "function":
      return near(why.part);
    case "span_ids":
    case "trace_ids":
      return clear("Clear the span and trace filters", { span: "", trace: "" });
    case "selector":
    case "focus":
    case "ignore":
    case "search":
      return clear(`Clear the ${why.part}`, { [why.part]: "" });
    default:
      return [];
  }
}

export function Nothing({ why, offers = remedies(why) }: { why: NoMatch; offers?: Remedy[] }) {
  return (
    <Notice title="Nothing here">
      <p>{shorten(sentence(why.message ?? "no profile matches"), 1000)}</p>
      <div class="row">
        {offers.map(([title, address]) => (
          <a class="button" key={address} href={address}>
            {shorten(title, 80)}
          </a>
        ))}
      </div>
    </Notice>
  );
}

interface Props<T> {
  query: Query<T>;
  children: (data: T) => ComponentChildren;
  /** The children deal with an empty selection themselves. */
  evenEmpty?: boolean;
}

/** An earlier answer stays, faded, until the next one comes. */
export function Answer<T extends object>({ query, children, evenEmpty }: Props<T>) {
  const { data, error, loading } = query;
  if (error) return <Failure error={error} />;
  const why = !evenEmpty && (data as { summary?: Summary } | undefined)?.summary?.noMatch;
  return (
    <div class="answer" aria-busy={loading}>
      {!data ? <div class="loading">Loading…</div> : why ? <Nothing why={why} /> : children(data)}
    </div>
  );
}

export function Notes({ summaries }: { summaries: (Summary | undefined)[] }) {
  const notes = new Set(summaries.flatMap((summary) => summary?.notes ?? []));
  return (
    <>
      {[...notes].map((note) => (
        <p class="note" key={note}>
          {sentence(note)}
        </p>
      ))}
    </>
  );
}
