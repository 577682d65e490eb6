// Small controls. Those that take a `name` read and write that part of the address.
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { shorten } from "../lib/format";
import { type Change, go, place, type TextKey } from "../lib/place";
import { copyText } from "../lib/transfer";
import { useDraft } from "./hooks";

export type Options = readonly (readonly [value: string, title: string])[];

interface ChoiceProps {
  label: string;
  value: string;
  options: Options;
  onChange: (value: string) => void;
}

/** A value that is not among the options is shown as it is. */
export function Select({ label, value, options, onChange }: ChoiceProps) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return (
    <label class="field">
      <span>{label}</span>
      <select
        aria-label={label}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {all.map(([option, title = ""]) => (
          <option key={option} value={option}>
            {shorten(title, 60)}
          </option>
        ))}
      </select>
    </label>
  );
}

interface NamedProps {
  label: string;
  name: TextKey;
  /** What else a change resets. */
  also?: Change;
}

export function PlaceSelect({ name, also, ...rest }: NamedProps & { options: Options }) {
  const onChange = (value: string) => go({ ...also, [name]: value });
  return <Select {...rest} value={place()[name]} onChange={onChange} />;
}

export function Segments({ label, value, options, onChange }: ChoiceProps) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, title]) => (
        <button
          type="button"
          key={option}
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {title}
        </button>
      ))}
    </fieldset>
  );
}

export function Toggle({ label, name, also, title }: NamedProps & { title: string }) {
  const on = Boolean(place()[name]);
  const flip = () => go({ ...also, [name]: on ? "" : "1" });
  return (
    <button type="button" title={title} aria-pressed={on} onClick={flip}>
      {label}
    </button>
  );
}

interface TextProps {
  label: string;
  value: string;
  placeholder?: string;
  onCommit: (text: string) => void;
}

/** Takes effect on Enter, or on leaving it. */
export function TextField({ label, value, placeholder, onCommit }: TextProps) {
  const [draft, setDraft] = useDraft(value);
  return (
    <label class="stacked">
      <span>{label}</span>
      <input
        value={draft}
        placeholder={placeholder}
        spellcheck={false}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => onCommit(event.currentTarget.value.trim())}
      />
    </label>
  );
}

/** Writes `search` as it is typed. One search is one step of the browser's history. */
export function SearchBox({ label, title }: { label: string; title?: string }) {
  const { search } = place();
  return (
    <input
      type="search"
      class="search"
      aria-label={label}
      placeholder={label}
      title={title}
      spellcheck={false}
      value={search}
      onInput={({ currentTarget: { value } }) =>
        go({ search: value }, search && value ? "replace" : "push")
      }
    />
  );
}

interface MenuProps {
  title: ComponentChildren;
  label?: string;
  children: (close: () => void) => ComponentChildren;
}

/** A button with a panel below it, which Escape or a click elsewhere closes. */
export function Menu({ title, label, children }: MenuProps) {
  const [open, setOpen] = useState(false);
  const root = useRef<HTMLDivElement>(null);
  const panel = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!panel.current) return undefined;
    const { left } = panel.current.getBoundingClientRect();
    if (left < 8) panel.current.style.right = `${left - 8}px`;
    const leave = (event: Event) => {
      if (event instanceof KeyboardEvent && event.key === "Escape") {
        root.current?.querySelector("button")?.focus();
        setOpen(false);
      } else if (!root.current?.contains(event.target as Node)) setOpen(false);
    };
    const events = ["click", "keydown", "focusin"];
    for (const name of events) addEventListener(name, leave, true);
    return () => {
      for (const name of events) removeEventListener(name, leave, true);
    };
  }, [open]);
  return (
    <div class="menu" ref={root}>
      <button type="button" aria-label={label} aria-expanded={open} onClick={() => setOpen(!open)}>
        {title}
      </button>
      {open && (
        <div class="menu-panel" ref={panel}>
          {children(() => setOpen(false))}
        </div>
      )}
    </div>
  );
}

export function CopyButton(props: { label: string; title?: string; text: () => string }) {
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(""), 1500);
    return () => clearTimeout(timer);
  }, [outcome]);
  const copy = () =>
    copyText(props.text()).then(
      () => setOutcome("Copied"),
      () => setOutcome("Not allowed"),
    );
  return (
    <button type="button" title={props.title} onClick={copy}>
      {outcome || props.label}
    </button>
  );
}
