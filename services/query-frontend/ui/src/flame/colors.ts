// Hues are Okabe and Ito's and Paul Tol's, which stay apart for colour-blind readers. Change is
// orange against blue, never red against green.
import type { Tree } from "./tree";

const SERIES = {
  light: ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#b88a00", "#3aa0d8", "#6f4bb8", "#7a5230"],
  dark: ["#ff9248", "#56b4e9", "#2fc79b", "#e69ac4", "#f0e442", "#a8dcf7", "#a98be8", "#c9a27e"],
};

export const seriesColor = (index: number, dark: boolean) =>
  SERIES[dark ? "dark" : "light"][index] ?? "#8a8f98";

// Hue and saturation. The first three are also for frames that have no package.
// biome-ignore format: a table
const HUES = [
  [24, 88], [40, 88], [10, 74], [203, 66], [164, 44], [326, 48],
  [54, 68], [228, 58], [186, 46], [268, 44], [84, 38],
] as const;

export const palette = (dark: boolean) =>
  dark
    ? { text: "#f4f2ef", dimText: "#8b909a", dim: "#23262d", plain: "#3b404a", line: "#ffffff" }
    : { text: "#1b1d21", dimText: "#767b85", dim: "#f0f1f3", plain: "#dcdee3", line: "#1b1d21" };

function hash(text: string): number {
  let value = 2166136261;
  for (let i = 0; i < Math.min(text.length, 200); i++)
    value = Math.imul(value ^ text.charCodeAt(i), 16777619);
  return (value ^ (value >>> 15)) >>> 0;
}

/** One hue for each group, in a shade that tells neighbours apart. */
export function groupColor(group: string, name: string, dark: boolean): string {
  const [hue, saturation] = HUES[group ? hash(group) % HUES.length : hash(name) % 3] ?? HUES[0];
  const shade = (hash(name) >>> 8) % 7;
  return dark
    ? `hsl(${hue} ${saturation * 0.66}% ${29 + shade}%)`
    : `hsl(${hue} ${saturation}% ${74 + shade}%)`;
}

/** `change` runs from -1, gone, to 1, new. */
export function changeColor(change: number, dark: boolean): string {
  const from = dark ? [59, 64, 74] : [220, 222, 227];
  const grown = dark ? [186, 76, 8] : [245, 130, 50];
  const shrunk = dark ? [16, 106, 178] : [86, 166, 233];
  const strength = Math.abs(change) < 0.02 ? 0 : Math.min(Math.abs(change) * 1.25, 1) ** 0.8;
  const mixed = (change > 0 ? grown : shrunk).map((to, i) => {
    const start = from[i] ?? 0;
    return Math.round(start + (to - start) * strength);
  });
  return `rgb(${mixed.join(" ")})`;
}

export function groupOf(tree: Tree, node: number, by: string): string {
  const groups = by === "binary" ? tree.graph.binaries : tree.graph.packages;
  return groups?.[tree.nameIndex(node)] ?? "";
}

/** The fill of each node, worked out when it is first drawn. */
export function fills(tree: Tree, by: string, dark: boolean): (node: number) => string {
  const known = new Map<number, string>();
  const remember = (key: number, make: () => string) => {
    const color = known.get(key) ?? make();
    known.set(key, color);
    return color;
  };
  const { plain } = palette(dark);
  return (node) => {
    if (tree.scales) {
      const [before, after] = tree.sides(node);
      const change = (after - before) / (Math.max(Math.abs(before), Math.abs(after)) || 1);
      const step = Math.round(change * 50);
      return remember(step, () => changeColor(step / 50, dark));
    }
    if (!node || tree.isOther(node)) return plain;
    return remember(tree.nameIndex(node), () =>
      groupColor(groupOf(tree, node, by), tree.name(node), dark),
    );
  };
}
