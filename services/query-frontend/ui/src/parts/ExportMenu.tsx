import { sentence } from "../lib/format";
import { Menu } from "./controls";
import { useAction } from "./hooks";

export type ExportItem = [title: string, help: string, action: () => Promise<unknown>];

export function ExportMenu({ items }: { items: ExportItem[] }) {
  const { busy, error, run } = useAction();
  return (
    <Menu title={<span class="caret">{busy ? "Exporting…" : "Export"}</span>}>
      {(close) => (
        <div class="wide">
          {items.map(([title, help, action]) => (
            <button
              type="button"
              class="item"
              key={title}
              disabled={busy}
              onClick={() => run(() => action().then(close))}
            >
              {title} <span class="muted">{help}</span>
            </button>
          ))}
          {error && (
            <p class="wrong" role="alert">
              {sentence(error.message)}
            </p>
          )}
        </div>
      )}
    </Menu>
  );
}
