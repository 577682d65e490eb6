import { useMemo, useState } from "preact/hooks";
import { useCall } from "../lib/api";
import { plural, shorten } from "../lib/format";
import { go, type Place, place } from "../lib/place";
import { selectionOf, viewOf } from "../lib/selection";
import { Answer, Notice } from "../parts/Answer";
import { CostCell, Name } from "../parts/cells";
import { useSettled } from "../parts/hooks";

export const PAGE = 100;
/** About a screen and a half. Each zoom brings new rows, and laying them out is its main cost. */
const FIRST_ROWS = 36;

export const sortOf = (at: Place) => (at.sort === "total" ? "SORT_TOTAL" : "SORT_SELF");

export function SortHeader({ title, sort, help }: { title: string; sort: string; help: string }) {
  return (
    <th class="number cost" aria-sort={place().sort === sort ? "descending" : undefined}>
      <button type="button" title={help} onClick={() => go({ sort })}>
        {title}
      </button>
    </th>
  );
}

/** A click chooses the function, and another lets it go. */
export function FunctionCell({ name = "" }: { name?: string }) {
  const chosen = place().function === name;
  return (
    <th scope="row">
      <button
        type="button"
        aria-label={shorten(name, 300)}
        aria-pressed={chosen}
        onClick={() => go({ function: chosen ? "" : name })}
      >
        <Name name={name} />
      </button>
    </th>
  );
}

export function More(props: { shown: number; count?: number; noun: string; onMore: () => void }) {
  const { shown, count = 0, noun } = props;
  if (count <= shown) return null;
  return (
    <p class="more muted">
      {shown} of {plural(count, noun)}{" "}
      <button type="button" onClick={props.onMore}>
        Show more
      </button>
    </p>
  );
}

export function FunctionTable(props: { at: Place; zoom: string[]; search: string }) {
  const { at, zoom, search } = props;
  const [limit, setLimit] = useState(FIRST_ROWS);
  const query = useCall("ListFunctions", {
    selection: selectionOf(at),
    view: { ...viewOf(at), zoom },
    sort: sortOf(at),
    limit,
    search,
  });
  // The same elements are not rendered again, which leaves a zoom's frame to the graph.
  const rows = useMemo(
    () =>
      query.data?.functions?.map(({ name, self, total }, rank) => (
        <tr key={rank}>
          <FunctionCell name={name} />
          <CostCell value={self} summary={query.data?.summary} />
          <CostCell value={total} summary={query.data?.summary} />
        </tr>
      )),
    [query.data, useSettled(at.function, 0)],
  );
  return (
    <Answer query={query}>
      {({ functions = [], functionCount }) =>
        functions.length ? (
          <>
            <table class="data" aria-label="Functions">
              <thead>
                <tr>
                  <th>{zoom.length ? "In the zoomed stacks" : "Function"}</th>
                  <SortHeader title="Self" sort="" help="Spent in the function itself" />
                  <SortHeader title="Total" sort="total" help="With all that it calls" />
                </tr>
              </thead>
              <tbody>{rows}</tbody>
            </table>
            <More
              shown={functions.length}
              count={functionCount}
              noun="function"
              onMore={() => setLimit(limit * 4)}
            />
          </>
        ) : (
          <Notice title="No function here">
            <p>Zoom out, or change the search.</p>
          </Notice>
        )
      }
    </Answer>
  );
}
