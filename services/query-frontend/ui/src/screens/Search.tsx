// What a function or a library costs in every service.
import { useCall } from "../lib/api";
import { formatLevel, formatPercent, plural, share, shorten } from "../lib/format";
import type { ProfileType, ServiceMatch } from "../lib/messages";
import { go, linkTo, type Place } from "../lib/place";
import { searchExpression } from "../lib/search";
import { during, rangeOf } from "../lib/selection";
import { withBraces } from "../lib/selector";
import { Answer, Notes, Notice } from "../parts/Answer";
import { CostCell, Name } from "../parts/cells";
import { SearchBox } from "../parts/controls";
import { useSettled } from "../parts/hooks";
import { TypePicker } from "../parts/pickers";
import { SelectorInput } from "../parts/SelectorInput";
import { SEARCH_HELP } from "../parts/ViewOptions";

const FUNCTIONS_SHOWN = 5;

function Match({ at, match, type }: { at: Place; match: ServiceMatch; type?: ProfileType }) {
  const { service = "", matched, total, rate, functions = [], functionCount = 0 } = match;
  const { search, selector } = at;
  const to = (name = "") =>
    linkTo("explore", { service, type: match.type, selector, search, function: name });
  const summary = { type, total };
  return (
    <tbody>
      <tr class="group">
        <th scope="rowgroup" colSpan={3}>
          <div class="row">
            <a class="service" href={to()}>
              {shorten(service, 60)}
            </a>{" "}
            <strong>{formatLevel({ total: matched, rate }, type)}</strong>{" "}
            <span class="muted">
              {formatPercent(share(matched, total))} of the service, in{" "}
              {plural(functionCount, "function")}
            </span>
          </div>
        </th>
      </tr>
      {functions.map(({ name, self, total: withCallees }) => (
        <tr key={name}>
          <td>
            <a href={to(name)}>
              <Name name={name} />
            </a>
          </td>
          <CostCell value={self} summary={summary} />
          <CostCell value={withCallees} summary={summary} />
        </tr>
      ))}
    </tbody>
  );
}

export function Search({ at }: { at: Place }) {
  const source = during(rangeOf(at));
  const expression = searchExpression(useSettled(at.search, 300));
  const selection = { ...source, type: at.type, selector: withBraces(at.selector) };
  const request = { selection, expression, functionsPerService: FUNCTIONS_SHOWN };
  const query = useCall("SearchFunctions", expression ? request : null);
  const { summary, serviceCount = 0, services = [] } = query.data ?? {};
  return (
    <>
      <div class="row heading">
        <h1>Search all services</h1>
        {serviceCount > 0 && (
          <span class="muted">
            Found in {plural(serviceCount, "service")}
            {serviceCount > services.length && `; these are the costliest ${services.length}`}
          </span>
        )}
      </div>
      <div class="row query">
        <SearchBox label="Function or library" title={SEARCH_HELP} />
        <TypePicker source={source} used={summary?.type} />
        <SelectorInput
          label="Label selector"
          value={at.selector}
          source={source}
          onCommit={(selector) => go({ selector })}
        />
      </div>
      <Notes summaries={[summary]} />
      <section class="card flush">
        {expression ? (
          <Answer query={query}>
            {() => (
              <table class="data matches" aria-label="Matches">
                <thead>
                  <tr>
                    <th>Service and function</th>
                    <th class="number cost">Self</th>
                    <th class="number cost">Total</th>
                  </tr>
                </thead>
                {services.map((match) => (
                  <Match key={match.service} at={at} match={match} type={summary?.type} />
                ))}
              </table>
            )}
          </Answer>
        ) : (
          <Notice title="What does it cost, everywhere?">
            <p>
              Type part of a name, such as <code>json</code>, or an expression between slashes, such
              as <code>/^regexp\./</code>
            </p>
          </Notice>
        )}
      </section>
    </>
  );
}
