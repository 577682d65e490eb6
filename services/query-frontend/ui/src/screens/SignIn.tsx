import { useEffect, useRef, useState } from "preact/hooks";
import { sentence, shorten } from "../lib/format";
import { session, signIn, signOut } from "../lib/session";
import type { Caller } from "../lib/settings";
import { Menu } from "../parts/controls";

export function SignIn() {
  const [problem, setProblem] = useState(session.problem);
  const [busy, setBusy] = useState(false);
  const field = useRef<HTMLInputElement>(null);
  const lasting = useRef<HTMLInputElement>(null);
  useEffect(() => field.current?.focus(), []);
  const submit = async (event: Event) => {
    event.preventDefault();
    setBusy(true);
    setProblem(await signIn(field.current?.value.trim() ?? "", lasting.current?.checked ?? false));
    setBusy(false);
  };
  return (
    <main>
      <form class="card column sign-in" onSubmit={submit}>
        <h1>Sign in to Flarestack</h1>
        <label class="column">
          Token
          <input ref={field} type="password" autocomplete="current-password" required />
        </label>
        <label class="row">
          <input ref={lasting} type="checkbox" />
          Stay signed in on this browser
        </label>
        {problem && (
          <p class="wrong" role="alert">
            {sentence(problem.replace(/\.$/, ""))}
          </p>
        )}
        <button type="submit" disabled={busy}>
          Sign in
        </button>
        <p class="muted">
          Whoever runs this server makes one with <code>flarestack token create --role read</code>.
        </p>
      </form>
    </main>
  );
}

export function Account({ caller }: { caller: Caller }) {
  const tenants = caller.tenants.includes("*") ? "every tenant" : caller.tenants.join(", ");
  return (
    <Menu title={<span class="caret">{shorten(caller.name, 20)}</span>} label="Account">
      {() => (
        <div class="column">
          <p>
            {caller.name} has the role {caller.role}, for {shorten(tenants, 300)}.
          </p>
          {caller.byToken && (
            <button type="button" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      )}
    </Menu>
  );
}
