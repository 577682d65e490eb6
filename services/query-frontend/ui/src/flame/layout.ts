// Where the frames below one node are, in pixels.
import type { Tree } from "./tree";

export const ROW_HEIGHT = 20;
/** A narrower frame is not drawn, and nothing below it is visited. */
const MIN_WIDTH = 1.5;

export interface Box {
  /** Or -1, for a run of frames that are each too narrow. */
  node: number;
  x: number;
  width: number;
}

/** The boxes of each row, from left to right. Row 0 is `top` alone. */
export function layOut(tree: Tree, top: number, width: number): Box[][] {
  const scale = width / (tree.width(top) || 1);
  const rows: Box[][] = [];
  for (let row: Box[] = [{ node: top, x: 0, width }]; row.length; ) {
    rows.push(row);
    const next: Box[] = [];
    for (const box of row) if (box.node >= 0) addChildren(tree, box, scale, next);
    row = next;
  }
  return rows;
}

function addChildren(tree: Tree, parent: Box, scale: number, row: Box[]) {
  const end = tree.end(parent.node);
  let runStart = parent.x;
  let runWidth = 0;
  for (let node = parent.node + 1; node < end; node = tree.end(node)) {
    const width = tree.width(node) * scale;
    if (width < MIN_WIDTH) {
      runWidth += width;
      continue;
    }
    if (runWidth >= 1) row.push({ node: -1, x: runStart, width: runWidth });
    const x = parent.x + tree.left(node) * scale;
    row.push({ node, x, width });
    runStart = x + width;
    runWidth = 0;
  }
  if (runWidth >= 1) row.push({ node: -1, x: runStart, width: runWidth });
}

export const boxAt = (row: Box[] | undefined, x: number) =>
  row?.find((box) => box.node >= 0 && x >= box.x && x < box.x + box.width);

/** The box that an arrow key leads to from `box`, which is in row `index`. */
export function neighbour(tree: Tree, rows: Box[][], index: number, box: Box, key: string) {
  const frames = (row: number) => (rows[row] ?? []).filter(({ node }) => node >= 0);
  if (key === "ArrowUp")
    return frames(index - 1).find(({ node }) => node === tree.parent(box.node));
  if (key === "ArrowDown")
    return frames(index + 1)
      .filter(({ node }) => tree.parent(node) === box.node)
      .sort((a, b) => b.width - a.width)[0];
  const row = frames(index);
  return row[row.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
}
