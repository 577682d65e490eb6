// What got costlier: what the background pass has stored, and a report on one service.
import { useState } from "preact/hooks";
import { More, PAGE } from "../explore/FunctionTable";
import { useCall } from "../lib/api";
import { formatPercent, formatRate, plural, shorten } from "../lib/format";
import type { Selection } from "../lib/messages";
import { linkTo, now, type Place } from "../lib/place";
import { isUtc } from "../lib/selection";
import { DAY, formatTime, toMs, toNs } from "../lib/time";
import { Answer, Notes, Notice } from "../parts/Answer";
import { typeTitle } from "../parts/pickers";
import type { Comparison, Finding } from "./messages";
import { Choices, selectedBy, Where } from "./shared";

const RECENT_ROWS = 3;
const RECENT_DAYS = 7;

/** Shares cannot show that everything got slower. */
const EVERYTHING = { normalize: "per-second", function: "", search: "", sort: "" };

function Row({ finding }: { finding: Finding }) {
  const { version, baseVersion, type, increase = 0, increaseLow = 0, increaseHigh = 0 } = finding;
  return (
    <tr>
      <Where
        of={finding}
        how={finding.function === "(everything)" ? EVERYTHING : { normalize: "share" }}
        aside={version ? `${version} after ${baseVersion ?? "none"}` : "with no release"}
      />
      <td class="number">
        <span class="growth grew">+{formatPercent(increase)}</span>{" "}
        <span class="clipped muted" title="The 95% interval">
          {formatPercent(increaseLow)} to {formatPercent(increaseHigh)}
        </span>
      </td>
      <td class="number optional">
        +{formatRate(finding.rate ?? 0, type)} <span class="clipped muted">{typeTitle(type)}</span>
      </td>
      <td class="number optional">{formatTime(toMs(finding.timeNs), isUtc()).slice(0, 16)}</td>
    </tr>
  );
}

function Table({ label, findings }: { label: string; findings: Finding[] }) {
  return (
    <table class="data insights" aria-label={label}>
      <thead>
        <tr>
          <th>{label}</th>
          <th class="number figure">Of the service</th>
          <th class="number figure optional">Added cost</th>
          <th class="number figure optional">Since</th>
        </tr>
      </thead>
      <tbody>
        {findings.map((finding) => (
          <Row key={finding.id} finding={finding} />
        ))}
      </tbody>
    </table>
  );
}

/** For the first screen. It takes no room, and shows no failure, unless there is something. */
export function RecentFindings() {
  const request = { fromNs: toNs(now() - RECENT_DAYS * DAY), limit: RECENT_ROWS };
  const { findings, findingCount = 0 } = useCall("ListFindings", request).data ?? {};
  if (!findings) return null;
  return (
    <section class="card flush">
      <Table label="Costlier this week" findings={findings} />
      {findingCount > findings.length && (
        <p class="more">
          <a href={linkTo("findings")}>All {plural(findingCount, "finding")}</a>
        </p>
      )}
    </section>
  );
}

function reach({ type, baseline, head, verdict, detectable = 0 }: Comparison): string {
  const versions = head?.version ? `, ${head.version} after ${baseline?.version ?? "none"}` : "";
  const seen = detectable ? `an increase of ${formatPercent(detectable)} would be seen` : "";
  const said = [verdict === "VERDICT_TOO_LITTLE_DATA" && "too little data", seen].filter(Boolean);
  return `${typeTitle(type)}${shorten(versions, 200)}: ${said.join("; ")}.`;
}

function Report({ selection }: { selection: Selection }) {
  const query = useCall("FindRegressions", { selection });
  const { comparisons = [], notes } = query.data ?? {};
  const couldTell = comparisons.some(({ verdict }) => verdict !== "VERDICT_TOO_LITTLE_DATA");
  return (
    <>
      <Notes summaries={[{ notes }, ...comparisons]} />
      <section class="card flush">
        <Answer query={query}>
          {({ regressions }) =>
            regressions ? (
              <Table label="In this range" findings={regressions} />
            ) : (
              <Notice
                title={couldTell ? "No regressions in this range" : "Too little data to tell"}
              />
            )
          }
        </Answer>
      </section>
      {comparisons.map((comparison, index) => (
        <p class="muted" key={index}>
          {reach(comparison)}
        </p>
      ))}
    </>
  );
}

export function Findings({ at }: { at: Place }) {
  const [limit, setLimit] = useState(PAGE);
  const stored = useCall("ListFindings", { service: at.service, limit });
  return (
    <>
      <div class="row heading">
        <h1>Findings</h1>
        <span class="muted">
          Functions that got costlier.{" "}
          {!at.service && "Choose a service to examine this range now."}
        </span>
      </div>
      <Choices at={at} />
      {at.service && <Report selection={selectedBy(at)} />}
      <section class="card flush">
        <Answer query={stored}>
          {({ findings, findingCount, enabled }) =>
            findings ? (
              <>
                <Table label="Found in the background" findings={findings} />
                <More
                  shown={findings.length}
                  count={findingCount}
                  noun="finding"
                  onMore={() => setLimit(limit * 4)}
                />
              </>
            ) : (
              <Notice title="The background pass has found nothing">
                <p>
                  {enabled
                    ? "It compares each release with the one before, and looks for changes in time."
                    : "It is switched off: the server's --regression-interval is 0."}
                </p>
              </Notice>
            )
          }
        </Answer>
      </section>
    </>
  );
}
