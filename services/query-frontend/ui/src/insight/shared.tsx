// What the screens of findings, cost and leaks have in common.
import type { ComponentChildren } from "preact";
import { shorten } from "../lib/format";
import type { Selection } from "../lib/messages";
import { type Change, go, linkTo, type Place } from "../lib/place";
import { exactly } from "../lib/search";
import { during, rangeOf } from "../lib/selection";
import { withBraces } from "../lib/selector";
import { timeParam, toMs } from "../lib/time";
import { Name } from "../parts/cells";
import { SourcePicker } from "../parts/pickers";
import { SelectorInput } from "../parts/SelectorInput";
import type { Located } from "./messages";

export const selectedBy = (at: Place): Selection => ({
  service: at.service,
  selector: withBraces(at.selector),
  ...during(rangeOf(at)),
});

export function Choices({ at, children }: { at: Place; children?: ComponentChildren }) {
  return (
    <div class="row query">
      <SourcePicker
        label="Service"
        service={at.service}
        file=""
        storedOnly
        onChange={(service) => go({ service })}
      />
      {children}
      <SelectorInput
        label="Label selector"
        value={at.selector}
        source={{ service: at.service, ...during(rangeOf(at)) }}
        onCommit={(selector) => go({ selector })}
      />
    </div>
  );
}

/** An address has whole milliseconds, so a side is widened to them. */
const edges = (side: Selection = {}) =>
  [Math.floor(toMs(side.fromNs)), Math.ceil(toMs(side.toNs))].map(timeParam);

/** The diff of the two sides, with the function picked out. */
function diffLink({ service, function: name = "", baseline, head }: Located, more: Change) {
  const [from, to] = edges(head);
  const [base_from, base_to] = edges(baseline);
  return linkTo("compare", {
    service,
    type: head?.type,
    selector: head?.selector,
    base_selector: baseline?.selector || "{}",
    ...{ from, to, base_from, base_to },
    function: name,
    search: `/${exactly(name)}/`,
    sort: "total",
    ...more,
  });
}

/** The cell that names a finding or a leak, and opens its diff. */
export function Where({ of, how, aside }: { of: Located; how: Change; aside: string }) {
  const path = of.path?.map((name) => shorten(name, 100)).join("\n");
  return (
    <th scope="row">
      <a href={diffLink(of, how)} title={of.message}>
        <Name name={of.function} />
      </a>{" "}
      <span class="clipped muted" title={path}>
        {shorten(of.service ?? "", 60)}
        {aside && `, ${shorten(aside, 200)}`}
      </span>
    </th>
  );
}
