import { shorten, withoutPath } from "../lib/format";

const SHOWN = 4;

interface Props {
  path: string[];
  /** How much of the path is in the graph. */
  found: number;
  onZoom: (path: string[]) => void;
}

/** The way to the zoomed frame. The start of a long one folds into a list. */
export function Breadcrumbs({ path, found, onZoom }: Props) {
  const folded = path.length > SHOWN + 1 ? path.length - SHOWN : 0;
  const short = (name: string) => shorten(withoutPath(name), 40);
  return (
    <nav class="crumbs" aria-label="Zoom">
      <button type="button" disabled={!path.length} onClick={() => onZoom([])}>
        all
      </button>
      {!path.length && <span class="muted hint">Click a frame to zoom in</span>}
      {folded > 0 && (
        <select
          aria-label="Frames further up"
          value=""
          onChange={(event) => onZoom(path.slice(0, Number(event.currentTarget.value)))}
        >
          <option value="">{folded} more</option>
          {path.slice(0, folded).map((name, index) => (
            <option key={index} value={index + 1}>
              {short(name)}
            </option>
          ))}
        </select>
      )}
      {path.slice(folded).map((name, index) => (
        <button
          type="button"
          key={folded + index}
          class={folded + index < found ? "" : "absent"}
          title={folded + index < found ? shorten(name, 400) : "Not in this selection"}
          disabled={folded + index === path.length - 1}
          onClick={() => onZoom(path.slice(0, folded + index + 1))}
        >
          {short(name)}
        </button>
      ))}
    </nav>
  );
}
