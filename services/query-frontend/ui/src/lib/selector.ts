// Just enough of the selector syntax to edit and complete one. The server judges it.

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\`[^\`]*\``;
const NAME = `[A-Za-z_][\\w.]*|${QUOTED}`;
const OPERATOR = "=~|!~|!=|=";
const MATCHER = `(${NAME})\\s*(${OPERATOR})\\s*(${QUOTED})`;

export const quote = (text: string) => JSON.stringify(text);
export const quoteName = (name: string) => (/^[A-Za-z_]\w*$/.test(name) ? name : quote(name));

function unquote(text: string): string {
  if (!/^["'`]/.test(text)) return text;
  try {
    return String(JSON.parse(text));
  } catch {
    return text.slice(1, -1);
  }
}

/** The braces may be left out when typing. */
export function withBraces(selector: string): string {
  const text = selector.trim();
  return !text || /^[\w:]*\s*\{/.test(text) ? text : `{${text}}`;
}

/** The selector with its matchers on one label replaced by those given. */
function replaceMatchers(selector: string, name: string, added: string[]): string {
  const kept = [...selector.matchAll(new RegExp(MATCHER, "gs"))]
    .filter((match) => unquote(match[1] ?? "") !== name)
    .map((match) => match[0]);
  const prefix = /^\s*([\w:]*)\s*\{/.exec(selector)?.[1] ?? "";
  const matchers = [...kept, ...added];
  return matchers.length || prefix ? `${prefix}{${matchers.join(", ")}}` : "";
}

export const withLabel = (selector: string, name: string, value: string, operator = "=") =>
  replaceMatchers(selector, name, [quoteName(name) + operator + quote(value)]);

export const withoutLabel = (selector: string, name: string) => replaceMatchers(selector, name, []);

/** The value that the selector demands of a label, or with "!=" forbids, if it does. */
export function labelIn(selector: string, name: string, wanted = "="): string | undefined {
  for (const [, label = "", operator, value = ""] of selector.matchAll(new RegExp(MATCHER, "gs")))
    if (unquote(label) === name && operator === wanted) return unquote(value);
  return undefined;
}

/** What is being typed at the cursor: a label's name, or with `label` one of its values. */
export interface Typing {
  label?: string;
  isRegex: boolean;
  prefix: string;
  /** The part of the text that a completion replaces. */
  start: number;
  end: number;
  /** The whole matchers before it, as a selector. */
  context: string;
}

export function typingAt(text: string, cursor: number): Typing | undefined {
  const whole = new RegExp(`^\\s*(?:[\\w:]*\\s*\\{)?((?:\\s*${MATCHER}\\s*,)*)\\s*`, "s");
  const [done = "", matchers = ""] = whole.exec(text.slice(0, cursor)) ?? [];
  const rest = text.slice(done.length, cursor);
  const after = text.slice(cursor);
  const context = withBraces(matchers.replace(/,$/, ""));
  if (/^[\w.]*$/.test(rest)) {
    const end = cursor + (/^[\w.]*/.exec(after)?.[0].length ?? 0);
    return { isRegex: false, prefix: rest, start: done.length, end, context };
  }
  const value = new RegExp(`^((${NAME})\\s*(${OPERATOR})\\s*)("?)([^"'\`]*)$`, "s").exec(rest);
  if (!value) return undefined;
  const [, head = "", name = "", operator = "", opened, prefix = ""] = value;
  const tail = opened ? /^[^",]*"/.exec(after) : new RegExp(`^(?:${QUOTED})`).exec(after);
  return {
    label: unquote(name),
    isRegex: operator.endsWith("~"),
    prefix,
    start: done.length + head.length,
    end: cursor + (tail?.[0].length ?? 0),
    context,
  };
}
