import { useState } from "preact/hooks";
import { now } from "../lib/place";
import { isUtc, parseRange } from "../lib/selection";
import { formatRange, formatSpan, formatTime, timeParam } from "../lib/time";
import { Menu } from "./controls";

const QUICK = ["5m", "15m", "1h", "6h", "24h", "7d", "30d", "90d"].map((span) => `now-${span}`);
const isRelative = (text: string) => text.startsWith("now");

interface Props {
  label: string;
  from: string;
  to: string;
  onChange: (from: string, to: string) => void;
}

function describe(from: string, to: string): string {
  const range = parseRange(from, to);
  if (!range) return "Choose a range";
  if (!isRelative(from) || to !== "now") return formatRange(range, isUtc());
  return `Last ${formatSpan(now() - range.from).replace(/^1 /, "")}`;
}

function RangeForm({ from, to, onChange }: Props) {
  const shown = parseRange(from, to);
  const editable = (text: string, ms?: number) =>
    isRelative(text) || ms === undefined ? text : formatTime(ms, isUtc());
  const [start, setStart] = useState(editable(from, shown?.from));
  const [end, setEnd] = useState(editable(to, shown?.to));
  const range = parseRange(start.trim(), end.trim());
  const param = (text: string, ms: number) => (isRelative(text) ? text.trim() : timeParam(ms));
  return (
    <form
      class="range-form"
      onSubmit={(event) => {
        event.preventDefault();
        if (range) onChange(param(start, range.from), param(end, range.to));
      }}
    >
      <div>
        {QUICK.map((quick) => (
          <button type="button" class="item" key={quick} onClick={() => onChange(quick, "")}>
            {describe(quick, "now")}
          </button>
        ))}
      </div>
      <div class="column">
        <label class="stacked">
          <span>From</span>
          <input value={start} onInput={(event) => setStart(event.currentTarget.value)} />
        </label>
        <label class="stacked">
          <span>To</span>
          <input value={end} onInput={(event) => setEnd(event.currentTarget.value)} />
        </label>
        <p class={range ? "muted" : "wrong"}>
          Write now-6h or 2026-01-31 09:00 ({isUtc() ? "UTC" : "local time"}), the earlier first.
        </p>
        <button type="submit" class="primary" disabled={!range}>
          Apply
        </button>
      </div>
    </form>
  );
}

export function RangePicker({ label, onChange, ...given }: Props) {
  const [from, to] = [given.from || "now-1h", given.to || "now"];
  const title = describe(from, to);
  return (
    <Menu title={<span class="caret">{title}</span>} label={`${label}: ${title}`}>
      {(close) => (
        <RangeForm
          label={label}
          from={from}
          to={to}
          onChange={(start, end) => {
            close();
            onChange(start, end);
          }}
        />
      )}
    </Menu>
  );
}
