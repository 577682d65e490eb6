import type { ComponentChildren } from "preact";

const GAP = 14;
const NEEDED_HEIGHT = 200;

/** Beside a point of the window, on the side that has room. It measures nothing, to be quick. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const across = Math.min(Math.max(x / innerWidth, 0), 1) * 100;
  const down = y + NEEDED_HEIGHT > innerHeight ? `calc(${y - GAP}px - 100%)` : `${y + GAP}px`;
  return (
    <div
      class="tooltip"
      role="tooltip"
      style={{ transform: `translate(calc(${x}px - ${across}%), ${down})` }}
    >
      {children}
    </div>
  );
}
