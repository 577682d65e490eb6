import { useRequest } from "../lib/api";
import { linkTo, place, visit } from "../lib/place";
import { saveSetting, server, setting } from "../lib/settings";
import { useDraft } from "./hooks";

const REMEMBERED = 8;

/** Offers the tenants that this browser has used, and all stored ones if it may know them. */
export function TenantForm({ onDone }: { onDone?: () => void }) {
  const { tenant, screen } = place();
  const [draft, setDraft] = useDraft(tenant);
  const recent = setting("tenants").split(" ").filter(Boolean);
  const { role = "admin", tenants = ["*"] } = server.caller ?? {};
  const hasAll = tenants.includes("*");
  const index = useRequest<{ tenants?: { tenant?: string }[] }>(
    hasAll && role === "admin" ? "flarestack.v1.AdminService/InspectIndex" : null,
    {},
  );
  const stored = (index.data?.tenants ?? []).map((entry) => entry.tenant ?? "");
  const known = [...new Set(hasAll ? [...recent, ...stored] : tenants)].filter((name) =>
    name?.includes(draft === tenant ? "" : draft),
  );
  const choose = (name: string) => {
    saveSetting("tenants", [...new Set([name, ...recent])].slice(0, REMEMBERED).join(" "));
    // A link that lacked only its tenant still leads where it did.
    visit(linkTo(screen, { ...(tenant ? {} : place()), tenant: name }));
    onDone?.();
  };
  return (
    <form
      class="tenants"
      onSubmit={(event) => {
        event.preventDefault();
        choose(draft.trim());
      }}
    >
      <div class="row nowrap">
        <input
          aria-label="Tenant ID"
          placeholder="team-a, or team-a|team-b"
          value={draft}
          onInput={(event) => setDraft(event.currentTarget.value)}
        />
        <button type="submit">Open</button>
      </div>
      {known.slice(0, 12).map((name) => (
        <button type="button" class="item" key={name} onClick={() => choose(name)}>
          {name}
        </button>
      ))}
    </form>
  );
}
