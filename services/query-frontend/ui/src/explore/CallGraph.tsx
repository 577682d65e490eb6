import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { changeColor } from "../flame/colors";
import { useCall } from "../lib/api";
import { formatInt, formatPercent, plural, share, shorten, withoutPath } from "../lib/format";
import type { Calls } from "../lib/messages";
import { go, link, type Place } from "../lib/place";
import { selectionOf, viewOf } from "../lib/selection";
import { isDark } from "../lib/settings";
import { Answer } from "../parts/Answer";
import { Segments } from "../parts/controls";
import { FunctionBar } from "../parts/FunctionBar";
import { layers } from "./layers";

const BOX = { width: 184, height: 40 };
const CELL = { width: 200, height: 78 };
const MARGIN = 24;
const MIN_CALL_SHARE = 0.01;
const SIZES = ["15", "30", "60"].map((size) => [size, size] as const);

interface Point {
  x: number;
  y: number;
}

/** From the bottom of one box to the top of another, or round their right if that is not lower. */
function curve(from: Point, to: Point): string {
  if (to.y <= from.y) {
    const [x0, x1] = [from.x + BOX.width, to.x + BOX.width];
    return `M${x0},${from.y + 28} C${x0 + 30},${from.y + 40} ${x1 + 30},${to.y} ${x1 + 5},${to.y + 12}`;
  }
  const lean = Math.max(Math.min((to.x - from.x) / 8, 60), -60);
  const [x0, x1] = [from.x + BOX.width / 2 + lean, to.x + BOX.width / 2 - lean];
  const [y0, y1] = [from.y + BOX.height, to.y - 7];
  return `M${x0},${y0} C${x0},${y0 + 22} ${x1},${y1 - 22} ${x1},${y1}`;
}

function Drawing({ reply, chosen }: { reply: Calls["GetCallGraph"][1]; chosen: string }) {
  const { functions = [], summary } = reply;
  // Calls come by descending total, and each function keeps its first caller.
  const calls = (reply.calls ?? []).filter(
    (call, _, all) =>
      Math.abs(share(call.total, summary?.total)) >= MIN_CALL_SHARE ||
      call === all.find(({ callee, caller }) => callee === call.callee && caller !== callee),
  );
  const corners = useMemo(() => {
    const edges = calls.map(({ caller = 0, callee = 0 }) => ({ from: caller, to: callee }));
    return layers(functions.length, edges).map(({ row, x }) => ({
      x: MARGIN + x * CELL.width,
      y: MARGIN / 2 + row * CELL.height,
    }));
  }, [reply]);
  const corner = (index = 0) => corners[index] ?? { x: 0, y: 0 };
  const percent = (value?: string) => formatPercent(share(value, summary?.total));
  const hottest = Math.max(...functions.map(({ self }) => Math.abs(share(self, summary?.total))));
  const width = Math.max(0, ...corners.map(({ x }) => x)) + BOX.width + MARGIN;
  const height = Math.max(0, ...corners.map(({ y }) => y)) + BOX.height + MARGIN;
  const svg = useRef<SVGSVGElement>(null);
  // Where it is wider than the window, start at the costliest function.
  useLayoutEffect(() => {
    const scroller = svg.current?.closest(".scrolling");
    const middle = (corner().x + BOX.width / 2) / width;
    scroller?.scrollTo(middle * scroller.scrollWidth - scroller.clientWidth / 2, 0);
  }, [reply]);
  return (
    <svg
      ref={svg}
      class="call-graph"
      aria-label="Call graph"
      viewBox={`0 0 ${width} ${height}`}
      style={{ maxWidth: `${width}px`, minWidth: `${width * 0.75}px` }}
    >
      <marker id="arrow" orient="auto" markerUnits="userSpaceOnUse" overflow="visible">
        <path d="M-1,-5 L7,0 L-1,5z" />
      </marker>
      {calls.map(({ caller = 0, callee = 0, total, indirect }, index) => {
        const names = [functions[caller]?.name ?? "", functions[callee]?.name ?? ""];
        const route = names.map((name) => shorten(name, 100)).join(" → ");
        return (
          <path
            key={index}
            class={names.includes(chosen) ? "call chosen" : "call"}
            d={curve(corner(caller), corner(callee))}
            stroke-width={1 + Math.min(Math.abs(share(total, summary?.total)) || 0, 1) * 6}
            stroke-dasharray={indirect ? "5 4" : undefined}
            marker-end="url(#arrow)"
          >
            <title>{`${route}: ${formatInt(total, summary?.type?.unit)}, ${percent(total)}`}</title>
          </path>
        );
      })}
      {functions.map(({ name = "", self, total }, index) => (
        <a key={name} href={link({ function: name })} class={name === chosen ? "chosen" : ""}>
          <g transform={`translate(${corner(index).x} ${corner(index).y})`}>
            <title>{shorten(name, 400)}</title>
            <rect
              {...BOX}
              rx={5}
              fill={changeColor(Math.abs(share(self, summary?.total)) / hottest || 0, isDark())}
            />
            <text class="name" x={BOX.width / 2} y={17}>
              {shorten(withoutPath(name), 25)}
            </text>
            <text x={BOX.width / 2} y={32}>
              {percent(self)} self, {percent(total)} total
            </text>
          </g>
        </a>
      ))}
    </svg>
  );
}

export const boxesOf = (at: Place) =>
  SIZES.some(([known]) => known === at.boxes) ? at.boxes : "30";

export function CallGraph({ at }: { at: Place }) {
  const size = boxesOf(at);
  const query = useCall("GetCallGraph", {
    selection: selectionOf(at),
    view: { ...viewOf(at), inverted: false },
    maxFunctions: Number(size),
  });
  return (
    <>
      <div class="row toolbar">
        <Segments
          label="Functions to draw"
          value={size}
          options={SIZES}
          onChange={(boxes) => go({ boxes })}
        />
        <span class="muted">
          of {plural(query.data?.functionCount ?? 0, "function")}. Colour is own cost. Dashed calls
          pass through other functions, and most under 1% are left out.
        </span>
      </div>
      <FunctionBar floating />
      <div class="scrolling">
        <Answer query={query}>{(reply) => <Drawing reply={reply} chosen={at.function} />}</Answer>
      </div>
    </>
  );
}
