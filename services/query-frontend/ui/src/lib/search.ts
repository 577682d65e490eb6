// A search is plain text in either case, or a regular expression between slashes.

export const escapeRegex = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

export const exactly = (name: string) => `^${escapeRegex(name)}$`;

const expressionIn = (search: string) => /^\/(.+)\/$/s.exec(search)?.[1];

/** For the server. */
export function searchExpression(search: string): string {
  return search && (expressionIn(search) ?? `(?i)${escapeRegex(search)}`);
}

/** For highlighting. Undefined without a search, or with one that JavaScript cannot read. */
export function searchMatcher(search: string): ((name: string) => boolean) | undefined {
  if (!search) return undefined;
  const expression = searchExpression(search);
  const anyCase = expression.startsWith("(?i)");
  try {
    const regex = new RegExp(expression.slice(anyCase ? 4 : 0), anyCase ? "is" : "s");
    return (name) => regex.test(name);
  } catch {
    return undefined;
  }
}
