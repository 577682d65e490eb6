// A label selector that completes names and values as it is typed.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useCall } from "../lib/api";
import { shorten } from "../lib/format";
import type { Selection } from "../lib/messages";
import { escapeRegex } from "../lib/search";
import { quote, quoteName, type Typing, typingAt, withBraces } from "../lib/selector";
import { useDraft } from "./hooks";

const SUGGESTIONS = 50;

function useSuggestions(source: Selection, typing: Typing | undefined): string[] {
  const selection = { ...source, selector: typing?.context };
  const { label, prefix = "" } = typing ?? {};
  const names = useCall("ListLabels", typing && !label ? { selection } : null);
  const values = useCall(
    "ListLabelValues",
    label ? { selection, name: label, prefix, limit: SUGGESTIONS, withoutCost: true } : null,
  );
  const current = values.loading ? undefined : values.data;
  const found = label ? current?.values?.map(({ value = "" }) => value) : names.data?.names;
  return (found ?? [])
    .filter((text) => text?.toLowerCase().includes(prefix.toLowerCase()))
    .slice(0, SUGGESTIONS);
}

interface Props {
  label: string;
  value: string;
  source: Selection;
  onCommit: (selector: string) => void;
}

export function SelectorInput({ label, value, source, onCommit }: Props) {
  const [draft, setDraft] = useDraft(value);
  const [cursor, setCursor] = useState<number>();
  const [active, setActive] = useState(-1);
  const input = useRef<HTMLInputElement>(null);
  const list = useRef<HTMLDivElement>(null);
  const id = useId();
  const typing = cursor === undefined ? undefined : typingAt(draft, cursor);
  const suggestions = useSuggestions(source, typing);
  useLayoutEffect(
    () => list.current?.children[active]?.scrollIntoView({ block: "nearest" }),
    [active],
  );

  const follow = () => {
    setDraft(input.current?.value ?? "");
    setCursor(input.current?.selectionStart ?? undefined);
    setActive(-1);
  };
  const commit = (text: string) => {
    const selector = withBraces(text);
    setCursor(undefined);
    setDraft(selector);
    if (selector !== value) onCommit(selector);
  };
  const accept = (choice: string) => {
    if (!typing || !input.current) return;
    const [before, after] = [draft.slice(0, typing.start), draft.slice(typing.end)];
    if (typing.label) {
      const text = before + quote(typing.isRegex ? escapeRegex(choice) : choice) + after;
      commit(text.includes("{") && !after.includes("}") ? `${text}}` : text);
      return;
    }
    const name = quoteName(choice) + (/^\s*[=!]/.test(after) ? "" : "=");
    input.current.setRangeText(name, typing.start, typing.end, "end");
    follow();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const choice =
      suggestions[event.key === "Tab" && typing?.prefix ? Math.max(active, 0) : active];
    if (event.key === "ArrowDown") setActive(Math.min(active + 1, suggestions.length - 1));
    else if (event.key === "ArrowUp") setActive(Math.max(active - 1, -1));
    else if (event.key === "Escape") setCursor(undefined);
    else if (choice && (event.key === "Enter" || event.key === "Tab")) accept(choice);
    else if (event.key === "Enter") commit(draft);
    else return;
    event.preventDefault();
  };

  return (
    <div class="selector">
      <input
        ref={input}
        role="combobox"
        aria-label={label}
        aria-expanded={suggestions.length > 0}
        aria-controls={id}
        aria-activedescendant={active < 0 ? undefined : `${id}-${active}`}
        placeholder='Filter by labels: region="eu"'
        autocomplete="off"
        spellcheck={false}
        value={draft}
        onInput={follow}
        onFocus={follow}
        onClick={follow}
        onKeyUp={(event) => /^(Arrow(Left|Right)|Home|End)$/.test(event.key) && follow()}
        onBlur={() => (draft === value ? setCursor(undefined) : commit(draft))}
        onKeyDown={onKeyDown}
      />
      <div class="suggestions" role="listbox" id={id} ref={list} hidden={!suggestions.length}>
        {suggestions.map((text, index) => (
          <div
            key={text}
            id={`${id}-${index}`}
            role="option"
            tabIndex={-1}
            aria-selected={index === active}
            onMouseDown={(event) => {
              event.preventDefault();
              accept(text);
            }}
          >
            {shorten(text, 120)}
          </div>
        ))}
      </div>
    </div>
  );
}
