import { NO_BASELINE } from "./compare/sides";
import { KEYS, moveRange } from "./keys";
import { shorten } from "./lib/format";
import { go, link, linkTo, type Place, refresh } from "./lib/place";
import { fromOf, isUtc, parseRange, rangeChange, rangeOf } from "./lib/selection";
import { isWebAddress, onlyTenant, saveSetting, server, setting } from "./lib/settings";
import { timeParam, zoneName } from "./lib/time";
import { CopyButton, Menu, Segments, TextField } from "./parts/controls";
import { RangePicker } from "./parts/RangePicker";
import { TenantForm } from "./parts/Tenant";
import { Account } from "./screens/SignIn";

export const SCREENS = [
  ["services", "Services"],
  ["explore", "Explore"],
  ["compare", "Compare"],
  ["search", "Search"],
  ["findings", "Findings"],
  ["cost", "Cost"],
  ["leaks", "Leaks"],
  ["files", "Files"],
  ["status", "Status"],
] as const;

const THEMES = [
  ["", "As the system"],
  ["light", "Light"],
  ["dark", "Dark"],
] as const;

/** Explore and Compare look at the same selection, so it goes along between them. */
function screenLink(at: Place, screen: string): string {
  const sharing = (name: string) => name === "explore" || name === "compare";
  if (!sharing(screen) || !sharing(at.screen)) return linkTo(screen);
  return link({ screen, ...(screen === "explore" && { ...NO_BASELINE, normalize: "" }) });
}

/** With "now" written out, so that it shows the same tomorrow. */
function lastingLink(at: Place): string {
  const base = at.base_from ? parseRange(at.base_from, at.base_to) : undefined;
  const fixed = link({
    ...rangeChange(rangeOf(at)),
    part: at.part,
    ...(base && { base_from: timeParam(base.from), base_to: timeParam(base.to) }),
  });
  return new URL(fixed, location.href).href;
}

function Settings({ at }: { at: Place }) {
  const traceUrl = setting("traceUrl");
  const zones = [
    ["", `Local time, ${zoneName()}`],
    ["utc", "UTC"],
  ] as const;
  return (
    <div class="column wide">
      <Segments
        label="Theme"
        value={setting("theme")}
        options={THEMES}
        onChange={(theme) => saveSetting("theme", theme)}
      />
      <Segments label="Time zone" value={at.tz} options={zones} onChange={(tz) => go({ tz })} />
      <TextField
        label="Link to your tracing tool, with {trace_id} or {span_id}"
        placeholder={server.traceUrl || "https://jaeger.example.com/trace/{trace_id}"}
        value={traceUrl}
        onCommit={(text) => saveSetting("traceUrl", text)}
      />
      {traceUrl && !isWebAddress(traceUrl) && (
        <p class="wrong">Begin it with https:// or http://</p>
      )}
      <dl class="keys">
        {KEYS.map(([keys, effect]) => (
          <div key={keys}>
            <dt>
              <kbd>{keys}</kbd>
            </dt>
            <dd>{effect}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

const ICONS = {
  earlier: "M10 3 5 8l5 5",
  later: "m6 3 5 5-5 5",
  refresh: "M13.5 8A5.5 5.5 0 1 1 11.8 4M12.5 1.5v3.2H9.3",
  settings: "M2 4h12M2 8h12M2 12h12M5 2.5v3M11 6.5v3M7 10.5v3",
};

function Icon({ name }: { name: keyof typeof ICONS }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

function IconButton(props: { name: keyof typeof ICONS; label: string; onClick: () => void }) {
  return (
    <button type="button" aria-label={props.label} title={props.label} onClick={props.onClick}>
      <Icon name={props.name} />
    </button>
  );
}

export function Header({ at }: { at: Place }) {
  const timeless = at.file || ["files", "status", "setup"].includes(at.screen);
  return (
    <header>
      <a class="brand" href={linkTo("services")} aria-label="Flarestack">
        <img src="ui/icon.svg" alt="" width={20} height={20} />
        <span>Flarestack</span>
      </a>
      <nav class="screens" aria-label="Screens">
        {SCREENS.map(([screen, title]) => (
          <a
            key={screen}
            href={screenLink(at, screen)}
            aria-current={screen === at.screen ? "page" : undefined}
          >
            {title}
          </a>
        ))}
      </nav>
      <div class="row tools">
        {server.multitenancy && (
          <Menu title={<span class="caret">Tenant {shorten(at.tenant || onlyTenant(), 24)}</span>}>
            {(close) => <TenantForm onDone={close} />}
          </Menu>
        )}
        {!timeless && (
          <div class="segments">
            <IconButton name="earlier" label="Earlier" onClick={() => moveRange(-0.5, -0.5)} />
            <RangePicker
              label="Time range"
              from={fromOf(at)}
              to={at.to}
              onChange={(from, to) => go({ from, to, part: "" })}
            />
            <IconButton name="later" label="Later" onClick={() => moveRange(0.5, 0.5)} />
          </div>
        )}
        {isUtc() && <span class="muted">UTC</span>}
        <IconButton name="refresh" label="Refresh" onClick={refresh} />
        <CopyButton label="Copy link" title="With the range fixed" text={() => lastingLink(at)} />
        {server.caller && <Account caller={server.caller} />}
        <Menu title={<Icon name="settings" />} label="Settings">
          {() => <Settings at={at} />}
        </Menu>
      </div>
    </header>
  );
}
