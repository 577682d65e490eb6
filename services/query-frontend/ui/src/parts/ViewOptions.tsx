// How stacks are drawn: the controls that Explore and Compare share.
import type { ComponentChildren } from "preact";
import { go, place } from "../lib/place";
import { Menu, PlaceSelect, SearchBox, Segments, Toggle } from "./controls";
import { labelOptions } from "./pickers";

export const SEARCH_HELP = "Text in either case, or /a regular expression/. Press / to get here.";

const GROUPINGS = [
  ["", "Function"],
  ["line", "Line"],
  ["file", "File"],
  ["package", "Package"],
  ["binary", "Binary"],
] as const;
const COLORS = [
  ["", "Package"],
  ["binary", "Binary"],
] as const;
const NODES = [
  ["", "8,192"],
  ["32768", "32,768"],
  ["131072", "131,072"],
] as const;
const LAYOUTS = [
  ["", "Both"],
  ["graph", "Graph"],
  ["table", "Table"],
] as const;

interface Props {
  labels: string[];
  colorable?: boolean;
  /** Shown beside the search box. */
  children?: ComponentChildren;
}

export function ViewOptions({ labels, colorable, children }: Props) {
  const unzoom = { zoom: [] };
  return (
    <div class="row toolbar">
      <SearchBox label="Search functions" title={SEARCH_HELP} />
      {children}
      <span class="spacer" />
      <Toggle label="Invert" name="invert" also={unzoom} title="Start from where cost is spent" />
      <Toggle label="Fold recursion" name="fold" also={unzoom} title="Join self-calls" />
      <Menu title={<span class="caret">View</span>}>
        {() => (
          <div class="column options">
            {colorable && <PlaceSelect label="Colour by" name="color" options={COLORS} />}
            <PlaceSelect
              label="A frame is a"
              name="group"
              options={GROUPINGS}
              also={{ ...unzoom, function: "" }}
            />
            <PlaceSelect
              label="Start with label"
              name="root"
              options={labelOptions("None", labels)}
              also={unzoom}
            />
            <PlaceSelect label="Frames to load" name="nodes" options={NODES} />
          </div>
        )}
      </Menu>
      <Segments
        label="Layout"
        value={place().layout}
        options={LAYOUTS}
        onChange={(layout) => go({ layout })}
      />
    </div>
  );
}

/** The graph beside the table, or one of them. */
export function GraphAndTable(props: { graph: ComponentChildren; table: ComponentChildren }) {
  const { layout } = place();
  const both = layout !== "graph" && layout !== "table";
  return (
    <div class={both ? "panes both" : "panes"}>
      {layout !== "table" && <div class="pane">{props.graph}</div>}
      {layout !== "graph" && <div class="pane listing">{props.table}</div>}
    </div>
  );
}
