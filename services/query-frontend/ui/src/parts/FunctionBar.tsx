// The chosen function, and what can be done with it.
import type { ComponentChildren } from "preact";
import { go, linkTo, place } from "../lib/place";
import { exactly } from "../lib/search";
import { Name } from "./cells";
import { CopyButton } from "./controls";

/** It keeps its height when empty, so that a click does not move the graph under the mouse. */
export function FunctionBar({ children }: { children?: ComponentChildren }) {
  const at = place();
  const name = at.function;
  if (!name)
    return <div class="function-bar muted">Choose a function in the graph or the table.</div>;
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
    <section class="function-bar" aria-label="Chosen function">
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
