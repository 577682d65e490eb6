// The chosen function, and what can be done with it.
import type { ComponentChildren } from "preact";
import { go, linkTo, place } from "../lib/place";
import { exactly } from "../lib/search";
import { Name } from "./cells";
import { CopyButton } from "./controls";

/** A floating one does not move the graph under the mouse when it appears. */
export function FunctionBar(props: { floating?: boolean; children?: ComponentChildren }) {
  const { floating, children } = props;
  const at = place();
  const name = at.function;
  if (!name) return null;
  const also = (expression: string) => (expression ? `${expression}|` : "") + exactly(name);
  const filter = (title: string, help: string, key: string, value: string, kept = "") => (
    <button
      type="button"
      title={help}
      onClick={() => go({ [key]: value, function: kept, zoom: [] })}
    >
      {title}
    </button>
  );
  return (
    <section
      class={floating ? "function-bar floating" : "function-bar"}
      aria-label="Chosen function"
    >
      <Name name={name} />
      <div class="row nowrap">
        {children}
        {!at.group && (
          <>
            {filter("Focus", "Keep only the stacks with it", "focus", exactly(name), name)}
            {filter("Ignore", "Drop the stacks with it", "ignore", also(at.ignore))}
            {filter("Hide", "Give its cost to its callers", "hide", also(at.hide))}
            <a class="button" href={linkTo("search", { search: `/${exactly(name)}/` })}>
              In all services
            </a>
          </>
        )}
        <CopyButton label="Copy name" text={() => name} />
        <button type="button" aria-label="Unselect" onClick={() => go({ function: "" })}>
          ×
        </button>
      </div>
    </section>
  );
}
