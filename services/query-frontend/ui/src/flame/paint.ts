// Draws the rows that are in view.
import { ownName, shorten, withoutPath } from "../lib/format";
import { palette } from "./colors";
import { type Box, ROW_HEIGHT } from "./layout";
import type { Tree } from "./tree";

const FONT = '11.5px ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace';
const PADDING = 4;
const MIN_LETTERS = 4;

export interface Scene {
  tree: Tree;
  rows: Box[][];
  dark: boolean;
  fill: (node: number) => string;
  /** With a search, the frames that do not match it fade. */
  matches?: (node: number) => boolean;
  /** Frames with this name index are outlined. */
  selected: number;
  /** What follows the name where there is room. */
  figure: (node: number) => string;
}

function label(scene: Scene, node: number, letters: number): string {
  const name = scene.tree.name(node);
  if (name.length + 10 <= letters) {
    const full = `${name}  ${scene.figure(node)}`;
    if (full.length <= letters) return full;
  }
  if (name.length <= letters) return name;
  const short = withoutPath(name);
  if (short.length <= letters || letters > 24) return shorten(short, letters);
  const last = ownName(short);
  return last.length <= letters ? last : `${last.slice(0, letters - 1)}…`;
}

export function paint(
  canvas: HTMLCanvasElement,
  scene: Scene,
  view: { width: number; height: number; scroll: number },
) {
  const context = canvas.getContext("2d");
  if (!context) return;
  const ratio = devicePixelRatio;
  const [width, height] = [Math.round(view.width * ratio), Math.round(view.height * ratio)];
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, view.width, view.height);
  context.font = FONT;
  context.textBaseline = "middle";
  const colors = palette(scene.dark);
  context.strokeStyle = colors.line;
  context.lineWidth = 1.5;
  const letterWidth = context.measureText("m").width;
  const snap = (x: number) => Math.round(x * ratio) / ratio;

  const first = Math.floor(view.scroll / ROW_HEIGHT);
  const last = Math.ceil((view.scroll + view.height) / ROW_HEIGHT);
  for (let index = first; index < last; index++) {
    const y = snap(index * ROW_HEIGHT - view.scroll);
    for (const box of scene.rows[index] ?? []) {
      const { node } = box;
      const x = snap(box.x);
      const inner = snap(box.x + box.width) - x - (box.width > 3 ? 1 : 0);
      const faded = node < 0 || (scene.matches && !scene.matches(node));
      context.fillStyle = faded ? colors.dim : scene.fill(node);
      context.fillRect(x, y, inner, ROW_HEIGHT - 1);
      if (node < 0) continue;
      if (scene.tree.nameIndex(node) === scene.selected)
        context.strokeRect(x + 0.75, y + 0.75, Math.max(inner - 1.5, 0), ROW_HEIGHT - 2.5);
      const room = inner - 2 * PADDING;
      const letters = Math.floor(room / letterWidth);
      if (letters < MIN_LETTERS) continue;
      context.fillStyle = faded ? colors.dimText : colors.text;
      context.fillText(label(scene, node, letters), x + PADDING, y + ROW_HEIGHT / 2, room);
    }
  }
}
