// A Graph laid out once, so that a zoom or a hover visits only what is wide enough to see.
import type { Graph } from "../lib/messages";

/** What makes the two sides of a diff comparable. */
export interface Scales {
  base: number;
  head: number;
}

/** Nodes are numbered in pre-order, and 0 is the root. */
export class Tree {
  readonly size: number;
  private readonly parents: Int32Array;
  private readonly ends: Uint32Array;
  private readonly lefts: Float64Array;
  private readonly widths: Float64Array;

  constructor(
    readonly graph: Graph,
    readonly scales?: Scales,
  ) {
    const size = Math.max(graph.depth?.length ?? 0, 1);
    this.size = size;
    this.parents = new Int32Array(size).fill(-1);
    this.ends = new Uint32Array(size).fill(size);
    this.lefts = new Float64Array(size);
    this.widths = new Float64Array(size);

    const open = [0];
    for (let node = 1; node < size; node++) {
      while (open.length > this.depth(node)) this.ends[open.pop() ?? 0] = node;
      this.parents[node] = open.at(-1) ?? 0;
      open.push(node);
    }
    for (let node = size - 1; node >= 0; node--) {
      this.widths[node] = this.width(node) + this.ownWidth(node);
      const parent = this.parent(node);
      if (node) this.widths[parent] = this.width(parent) + this.width(node);
    }
    const used = new Float64Array(size);
    for (let node = 1; node < size; node++) {
      const parent = this.parent(node);
      const offset = used[parent] ?? 0;
      this.lefts[node] = offset;
      used[parent] = offset + this.width(node);
    }
  }

  /** Magnitudes, as values can be negative; and both sides of a diff, so that what went shows. */
  private ownWidth(node: number): number {
    const head = Math.abs(Number(this.graph.self?.[node] ?? 0));
    if (!this.scales) return head;
    const base = Math.abs(Number(this.graph.baseSelf?.[node] ?? 0));
    return head * Math.abs(this.scales.head) + base * Math.abs(this.scales.base);
  }

  parent(node: number): number {
    return this.parents[node] ?? -1;
  }

  /** The first node after its subtree. */
  end(node: number): number {
    return this.ends[node] ?? this.size;
  }

  /** From its parent's left edge, which keeps a tiny node exact beside a huge one. */
  left(node: number): number {
    return this.lefts[node] ?? 0;
  }

  width(node: number): number {
    return this.widths[node] ?? 0;
  }

  depth(node: number): number {
    return this.graph.depth?.[node] ?? 0;
  }

  nameIndex(node: number): number {
    return this.graph.name?.[node] ?? 0;
  }

  name(node: number): string {
    return node ? (this.graph.names?.[this.nameIndex(node)] ?? "") : "all";
  }

  /** Whether it stands for the nodes that the server left out. */
  isOther(node: number): boolean {
    return node > 0 && this.nameIndex(node) === this.graph.other;
  }

  /** A diff's normalized totals. */
  sides(node: number): [before: number, after: number] {
    return [
      Number(this.graph.baseTotal?.[node] ?? 0) * (this.scales?.base ?? 1),
      Number(this.graph.total?.[node] ?? 0) * (this.scales?.head ?? 1),
    ];
  }

  children(node: number): number[] {
    const children = [];
    for (let child = node + 1; child < this.end(node); child = this.end(child))
      children.push(child);
    return children;
  }

  /** The names from below the root down to it. */
  path(node: number): string[] {
    const names = [];
    for (let at = node; at > 0; at = this.parent(at)) names.push(this.name(at));
    return names.reverse();
  }

  /** The node that a path leads to, or the last on its way that is here. */
  find(path: string[]): number {
    let node = 0;
    for (const name of path) {
      let child = node + 1;
      const end = this.end(node);
      while (child < end && (this.name(child) !== name || this.isOther(child)))
        child = this.end(child);
      if (child >= end) break;
      node = child;
    }
    return node;
  }

  has(path: string[]): boolean {
    return this.depth(this.find(path)) === path.length;
  }

  /** Whether the server could show more below this path than is here. */
  lacksDetail(path: string[]): boolean {
    const top = this.find(path);
    for (let node = top; node < this.end(top); node++) if (this.isOther(node)) return true;
    return false;
  }
}
