// Lays a call graph out in rows, callers above callees.

export interface Edge {
  from: number;
  to: number;
}

/** The nodes in an order in which every edge leads forward, but for those that close a cycle. */
function forwardOrder(count: number, edges: Edge[]): number[] {
  const seen = new Set<number>();
  const finished: number[] = [];
  const walk = (node: number) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const { from, to } of edges) if (from === node) walk(to);
    finished.push(node);
  };
  const nodes = Array.from({ length: count }, (_, node) => node);
  const isCalled = (node: number) => edges.some(({ from, to }) => to === node && from !== node);
  for (const node of [...nodes.filter((n) => !isCalled(n)), ...nodes]) walk(node);
  return finished.reverse();
}

/** Each node's row, and its distance from the left in widths of a node. */
export function layers(count: number, edges: Edge[]): { row: number; x: number }[] {
  const order = forwardOrder(count, edges);
  const spots = order.map(() => ({ row: 0, x: 0 }));
  const spot = (node: number) => spots[node] ?? { row: 0, x: 0 };
  const callers = (node: number) =>
    edges
      .filter(({ from, to }) => to === node && order.indexOf(from) < order.indexOf(node))
      .map(({ from }) => spot(from));
  for (const node of order) spot(node).row = Math.max(0, ...callers(node).map((s) => s.row + 1));

  for (let row = 0; row < count; row++) {
    // Each would like to be below the middle of its callers. They make room, and share the shift.
    const wishes = order
      .filter((node) => spot(node).row === row)
      .map((node) => {
        const above = callers(node);
        return { node, x: above.reduce((sum, { x }) => sum + x, 0) / (above.length || 1) };
      })
      .sort((a, b) => a.x - b.x || a.node - b.node);
    let free = Number.NEGATIVE_INFINITY;
    let pushed = 0;
    for (const { node, x } of wishes) {
      spot(node).x = Math.max(x, free);
      free = spot(node).x + 1;
      pushed += spot(node).x - x;
    }
    for (const { node } of wishes) spot(node).x -= pushed / wishes.length;
  }
  const left = Math.min(...spots.map(({ x }) => x));
  return spots.map(({ row, x }) => ({ row, x: x - left }));
}
