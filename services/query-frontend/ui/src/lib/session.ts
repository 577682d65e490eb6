// Who is signed in. The token goes in a header that only this page adds, never in a cookie or an
// address, so no other site can make the browser send it.
import { redraw } from "./place";
import { server } from "./settings";

/** Several servers may share an origin, each under its own prefix. */
const key = () => `flarestack.token:${location.pathname}`;

/** `asking` while the sign-in is shown, with `problem` saying why if that is news. */
export const session = { token: "", asking: false, problem: "" };

function store(token: string, lasting: boolean) {
  session.token = token;
  try {
    sessionStorage.removeItem(key());
    localStorage.removeItem(key());
    if (token) (lasting ? localStorage : sessionStorage).setItem(key(), token);
  } catch {
    // It then lasts as long as the page.
  }
}

function stored(): string {
  try {
    return sessionStorage.getItem(key()) ?? localStorage.getItem(key()) ?? "";
  } catch {
    return "";
  }
}

export function credentials(token = session.token): Record<string, string> {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** A proxy's refusal is not one that a token would cure. */
export function wantsToken(response: Response): boolean {
  const challenge = response.headers.get("WWW-Authenticate");
  return response.status === 401 && challenge === 'Bearer realm="Flarestack"';
}

/** The server did not take `token`. */
export function askForToken(token: string) {
  if (session.asking || token !== session.token) return;
  store("", false);
  session.asking = true;
  session.problem = token ? "Your token is no longer valid." : "";
  redraw();
}

const fetchConfig = (token: string) => fetch("ui/config.json", { headers: credentials(token) });

/** Learns the server's settings. If the server is away, each view says so itself. */
export async function resume() {
  session.token = stored();
  const response = await fetchConfig(session.token).catch(() => undefined);
  if (response && wantsToken(response)) askForToken(session.token);
  else if (response?.ok) Object.assign(server, await response.json().catch(() => ({})));
  else if (response?.status === 403 && session.token) askForToken(session.token);
}

/** Gives what is wrong, or "" once signed in. */
export async function signIn(token: string, lasting: boolean): Promise<string> {
  if (!/^[\x20-\x7e]+$/.test(token)) return "That is not a token.";
  const response = await fetchConfig(token).catch(() => undefined);
  const reply = (await response?.json().catch(() => undefined)) as { message?: string } | undefined;
  if (!response || !reply) return "The server cannot be reached.";
  if (!response.ok)
    return (
      reply.message?.replace("/ui/config.json", "this page") ??
      `The server answered with status ${response.status}.`
    );
  Object.assign(server, reply);
  store(token, lasting);
  session.asking = false;
  redraw();
  return "";
}

/** Loading the page again drops every answer that it holds. */
export function signOut() {
  store("", false);
  location.reload();
}
