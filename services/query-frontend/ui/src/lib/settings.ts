// What belongs to the server or to this browser, and so is not in the address.
import { redraw } from "./place";

export interface Caller {
  name: string;
  /** Otherwise a proxy has named the user. */
  byToken: boolean;
  role: string;
  tenants: string[];
}

/** From ui/config.json. It has a caller only if it asks who is calling. */
export const server = {
  multitenancy: false,
  traceUrl: "",
  uploadBytes: 32 << 20,
  caller: undefined as Caller | undefined,
};

/** The tenant that the server assumes for a caller who has just one. Otherwise "". */
export function onlyTenant(): string {
  const [first = "", ...others] = server.caller?.tenants ?? [];
  return others.length || first === "*" ? "" : first;
}

type Name = "theme" | "traceUrl" | "tenants";

/** Stands in where the browser forbids storage. */
const held = new Map<Name, string>();

export function setting(name: Name): string {
  try {
    return held.get(name) ?? localStorage.getItem(`flarestack.${name}`) ?? "";
  } catch {
    return "";
  }
}

export function saveSetting(name: Name, value: string) {
  held.set(name, value);
  try {
    localStorage.setItem(`flarestack.${name}`, value);
  } catch {
    // It then lasts as long as the page.
  }
  applyTheme();
  redraw();
}

export const systemDark = () => matchMedia("(prefers-color-scheme: dark)");

export function isDark(): boolean {
  const theme = setting("theme");
  return theme ? theme === "dark" : systemDark().matches;
}

export function applyTheme() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
}

export const isWebAddress = (text: string) => /^https?:\/\//i.test(text);

/** Where the tracing tool shows a span, if it is set up and the IDs that it needs are known. */
export function traceLink(traceId: string, spanId: string): string | undefined {
  const template = setting("traceUrl") || server.traceUrl;
  const lacking = (name: string, id: string) => !id && template.includes(name);
  if (!isWebAddress(template) || lacking("{trace_id}", traceId) || lacking("{span_id}", spanId))
    return undefined;
  return template
    .replaceAll("{trace_id}", encodeURIComponent(traceId))
    .replaceAll("{span_id}", encodeURIComponent(spanId));
}
