import { useEffect } from "preact/hooks";
import type { Query } from "../lib/api";
import { go, linkTo, type Place, refresh } from "../lib/place";
import { server } from "../lib/settings";
import { CopyButton, Segments } from "../parts/controls";
import { Rejections, useRejections } from "./Rejections";
import { snippets } from "./snippets";

const POLL_MS = 3000;

/** With `waiting`, the query for services, it stands in for their list and asks until there is one. */
export function Setup({ at, waiting }: { at: Place; waiting?: Query<unknown> }) {
  const rejections = useRejections();
  useEffect(() => {
    if (!waiting || waiting.loading || rejections.loading) return undefined;
    const timer = setInterval(() => document.hidden || refresh(), POLL_MS);
    return () => clearInterval(timer);
  }, [waiting?.loading, rejections.loading]);
  const here = (location.origin + location.pathname).replace(/\/$/, "");
  // A query-frontend of its own takes no profiles.
  const isApart = rejections.error?.code === "not_found";
  // This is pasted into programs, so a link must not be able to put code in it.
  const tenant = /^[\w!.*'()-]+(?=\||$)/.exec(at.tenant)?.[0] ?? "";
  const all = snippets(isApart ? "http://DISTRIBUTOR:4041" : here, tenant, Boolean(server.caller));
  const [id = "", , code = ""] = all.find(([known]) => known === at.tab) ?? all[0] ?? [];
  return (
    <div class="narrow column">
      <h1>{waiting ? "Send your first profile" : "Add a service"}</h1>
      <p class="muted">
        Any Pyroscope SDK or OpenTelemetry profiler works, and needs only{" "}
        {isApart ? "your distributor's" : "this"} address. Give a version label, and releases can be
        compared in one click.
      </p>
      {server.caller && (
        <p class="muted">
          In place of TOKEN, put one from <code>flarestack token create --role write</code>.
        </p>
      )}
      <section class="card column">
        <div class="row">
          <Segments
            label="Language"
            value={id}
            options={all.map(([each, title]) => [each, title])}
            onChange={(tab) => go({ tab }, "replace")}
          />
          <span class="spacer" />
          <CopyButton label="Copy" text={() => code} />
        </div>
        <pre>{code}</pre>
      </section>
      <p>
        {waiting && <span class="pulse">Waiting for profiles: this page will show them. </span>}
        Have a profile already? <a href={linkTo("files")}>Open a file</a>.
      </p>
      {Boolean(rejections.data?.rejections?.length) && (
        <Rejections list={rejections.data?.rejections} />
      )}
    </div>
  );
}
