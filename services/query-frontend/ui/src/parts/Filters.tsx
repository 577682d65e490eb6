// The filters on stacks and spans: a menu to set them, and chips that keep them in sight.
import { shorten } from "../lib/format";
import { go, place } from "../lib/place";
import { Menu, TextField } from "./controls";

const FILTERS = [
  ["focus", "Focus", "Only stacks with a function that matches", "^main\\.handle"],
  ["ignore", "Ignore", "No stacks with a function that matches", "gcBgMarkWorker"],
  ["hide", "Hide", "Give matching functions' cost to their callers", "^runtime\\."],
  ["span", "Span", "Only these spans", "16 hexadecimal digits"],
  ["trace", "Trace", "Only these traces", "32 hexadecimal digits"],
] as const;

export function FilterMenu() {
  return (
    <Menu title={<span class="caret">Filters</span>}>
      {() => (
        <div class="column wide">
          {FILTERS.map(([name, title, help, example]) => (
            <TextField
              key={name}
              label={`${title}: ${help.toLowerCase()}`}
              placeholder={example}
              value={place()[name]}
              onCommit={(text) => go({ [name]: text, zoom: [] })}
            />
          ))}
        </div>
      )}
    </Menu>
  );
}

export function FilterChips() {
  const active = FILTERS.filter(([name]) => place()[name]);
  if (!active.length) return null;
  return (
    <div class="row">
      {active.map(([name, title, help]) => (
        <button
          type="button"
          class="chip"
          key={name}
          title={`${help}. Click to remove.`}
          onClick={() => go({ [name]: "", zoom: [] })}
        >
          {title} <span class="name">{shorten(place()[name], 50)}</span> ×
        </button>
      ))}
    </div>
  );
}
