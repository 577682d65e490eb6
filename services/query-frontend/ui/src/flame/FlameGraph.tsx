// A flame graph on one canvas as large as its window, however deep the stacks are.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { shorten } from "../lib/format";
import { searchMatcher } from "../lib/search";
import { isDark } from "../lib/settings";
import { useSize } from "../parts/hooks";
import { Tooltip } from "../parts/Tooltip";
import { Breadcrumbs } from "./Breadcrumbs";
import { fills, groupOf } from "./colors";
import { type Box, boxAt, layOut, neighbour, ROW_HEIGHT } from "./layout";
import { paint } from "./paint";
import type { Tree } from "./tree";

/** How a node's numbers are put into words. */
export interface Wording {
  figure: (node: number) => string;
  details: (node: number) => ComponentChildren;
}

interface Props {
  label: string;
  tree: Tree;
  wording: Wording;
  zoom: string[];
  /** A frame was chosen, and with it a function unless `name` is empty. */
  onPick: (path: string[], name: string) => void;
  /** Absent where a pick does not zoom. */
  onZoom?: (path: string[]) => void;
  selected?: string;
  search?: string;
  colorBy?: string;
}

/** The frame under the mouse or the keyboard. `x` and `y` are in the browser's window. */
interface Cursor {
  rows: Box[][];
  box: Box;
  x: number;
  y: number;
}

function useMatches(tree: Tree, search: string) {
  return useMemo(() => {
    const matcher = searchMatcher(search);
    const matching = matcher && tree.graph.names?.map(matcher);
    return matching && ((node: number) => !tree.isOther(node) && !!matching[tree.nameIndex(node)]);
  }, [tree, search]);
}

export function FlameGraph(props: Props) {
  const { tree, wording, zoom, onZoom, selected, search = "", colorBy = "" } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const { width, height } = useSize(scroller);
  const [lastCursor, setCursor] = useState<Cursor>();
  const dark = isDark();
  const top = useMemo(() => tree.find(zoom), [tree, zoom]);
  const rows = useMemo(() => layOut(tree, top, width), [tree, top, width]);
  const fill = useMemo(() => fills(tree, colorBy, dark), [tree, colorBy, dark]);
  const matches = useMatches(tree, search);
  const selectedIndex = useMemo(
    () => (selected ? (tree.graph.names?.indexOf(selected) ?? -1) : -1),
    [tree, selected],
  );
  const cursor = lastCursor?.rows === rows ? lastCursor : undefined;
  const rowOf = (box: Box) => tree.depth(box.node) - tree.depth(top);
  const shownHeight = Math.min(height, rows.length * ROW_HEIGHT);

  const draw = () => {
    if (!canvas.current || !width) return;
    const { figure } = wording;
    const scene = { tree, rows, dark, fill, matches, selected: selectedIndex, figure };
    const scroll = scroller.current?.scrollTop ?? 0;
    paint(canvas.current, scene, { width, height: shownHeight, scroll });
  };
  useLayoutEffect(() => {
    if (scroller.current?.scrollTop) scroller.current.scrollTop = 0;
  }, [zoom.join("\n")]);
  useLayoutEffect(draw, [rows, shownHeight, fill, matches, selectedIndex, wording]);

  const boxUnder = (event: MouseEvent) => {
    const y = event.offsetY + (scroller.current?.scrollTop ?? 0);
    return boxAt(rows[Math.floor(y / ROW_HEIGHT)], event.offsetX);
  };
  const pick = (box: Box | undefined) => {
    if (!box) return;
    const isFunction = box.node > 0 && !tree.isOther(box.node);
    const node = tree.isOther(box.node) ? tree.parent(box.node) : box.node;
    props.onPick(tree.path(node), isFunction ? tree.name(node) : "");
  };
  const moveTo = (box: Box | undefined) => {
    const element = scroller.current;
    if (!box || !element) return;
    const y = rowOf(box) * ROW_HEIGHT;
    element.scrollTop = Math.min(y, Math.max(element.scrollTop, y + ROW_HEIGHT - height));
    const edge = element.getBoundingClientRect();
    const x = edge.left + box.x + Math.min(box.width / 2, 80);
    setCursor({ rows, box, x, y: edge.top + y - element.scrollTop + ROW_HEIGHT / 2 });
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const box = cursor?.box ?? rows[0]?.[0];
    if (!box || event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key.startsWith("Arrow"))
      moveTo(neighbour(tree, rows, rowOf(box), box, event.key) ?? box);
    else if (event.key === "Enter") pick(box);
    else if (event.key === "Backspace") onZoom?.(tree.path(top).slice(0, -1));
    else if (event.key === "Escape") onZoom?.([]);
    else return;
    event.preventDefault();
  };

  return (
    <div class="flame">
      {onZoom && <Breadcrumbs path={zoom} found={tree.depth(top)} onZoom={onZoom} />}
      <div class="flame-scroller" ref={scroller} onScroll={draw} tabIndex={-1}>
        <div class="flame-rows" style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
          <canvas
            ref={canvas}
            tabIndex={0}
            aria-label={`${props.label}. Arrow keys move, Enter chooses, Backspace goes back up.`}
            style={{ width: `${width}px`, height: `${shownHeight}px` }}
            onMouseMove={(event) => {
              const box = boxUnder(event);
              setCursor(box && { rows, box, x: event.clientX, y: event.clientY });
            }}
            onMouseLeave={() => setCursor(undefined)}
            onBlur={() => setCursor(undefined)}
            onClick={(event) => pick(boxUnder(event))}
            onKeyDown={onKeyDown}
          />
          {cursor && (
            <div
              class="flame-cursor"
              style={{
                transform: `translate(${cursor.box.x}px, ${rowOf(cursor.box) * ROW_HEIGHT}px)`,
                width: `${cursor.box.width}px`,
              }}
            />
          )}
        </div>
      </div>
      <div aria-live="polite">
        {cursor && (
          <Tooltip x={cursor.x} y={cursor.y}>
            <div class="name">{shorten(tree.name(cursor.box.node), 400)}</div>
            <div class="muted">
              {tree.isOther(cursor.box.node)
                ? "Frames too small to list. Zoom in to see them."
                : shorten(groupOf(tree, cursor.box.node, colorBy), 100)}
            </div>
            {wording.details(cursor.box.node)}
          </Tooltip>
        )}
      </div>
    </div>
  );
}
