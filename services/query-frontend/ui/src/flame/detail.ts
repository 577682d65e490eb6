import { useEffect, useMemo, useRef } from "preact/hooks";
import type { Query } from "../lib/api";
import { go, place } from "../lib/place";
import type { Tree } from "./tree";

/**
 * The best tree there is for a zoom. The whole one shows at once. If it was cut short below the
 * zoom, `useDetail` is given the path to ask the server for, and its reply takes over.
 */
export function useZoomedTree<Reply>(
  whole: Query<Reply>,
  zoom: string[],
  useDetail: (zoom: string[] | null) => Query<Reply>,
  toTree: (reply: Reply) => Tree,
): { tree?: Tree; detail: Query<Reply> } {
  const wholeTree = useMemo(() => whole.data && toTree(whole.data), [whole.data]);
  const lacking = useMemo(() => zoom.length > 0 && wholeTree?.lacksDetail(zoom), [wholeTree, zoom]);
  const detail = useDetail(lacking ? zoom : null);
  const detailTree = useMemo(() => detail.data && toTree(detail.data), [detail.data]);

  // An earlier detail can stand in for the next, but only if it is of the same selection.
  const detailOf = useRef<Tree>();
  if (detailTree && !detail.loading) detailOf.current = wholeTree;
  const usable = !detail.loading || (detailOf.current === wholeTree && detailTree?.has(zoom));
  const tree = (usable && detailTree) || wholeTree;

  // The table and exports follow the address, so it must not keep frames that the graph lacks.
  const final = !whole.loading && !detail.loading && !detail.error;
  useEffect(() => {
    if (final && tree && place().zoom === zoom && !tree.has(zoom))
      go({ zoom: tree.path(tree.find(zoom)) }, "replace");
  }, [final, tree, zoom]);
  return { tree, detail };
}
