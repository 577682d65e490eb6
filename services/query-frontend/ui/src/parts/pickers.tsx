// Pickers whose options come from the server.
import { useCall } from "../lib/api";
import { sampleType } from "../lib/format";
import type { ProfileType, Selection } from "../lib/messages";
import { go, place } from "../lib/place";
import { during, rangeOf } from "../lib/selection";
import { type Options, Select } from "./controls";

const TITLES = new Map([
  ["cpu", "CPU time"],
  ["wall", "Wall time"],
  ["inuse_space", "Live heap"],
  ["inuse_objects", "Live objects"],
  ["alloc_space", "Allocated bytes"],
  ["alloc_objects", "Allocated objects"],
  ["goroutine", "Goroutines"],
  ["goroutines", "Goroutines"],
  ["samples", "Samples"],
]);

export function typeTitle(type: ProfileType | undefined): string {
  const name = type?.name || sampleType(type?.id);
  return TITLES.get(name) ?? name;
}

/** `used` is the type that the address came to. */
export function TypePicker({ source, used }: { source: Selection; used?: ProfileType }) {
  const types = useCall("ListTypes", { selection: source }).data?.types ?? [];
  const { type } = place();
  const options: Options = types.map((each) => [each.name ?? "", typeTitle(each)]);
  const chosen =
    types.find((each) => each.name === type) ?? types.find(({ id }) => id === used?.id);
  return (
    <Select
      label="Type"
      value={chosen?.name ?? (type || (types[0]?.name ?? ""))}
      options={options.length ? options : [["", "None"]]}
      onChange={(name) => go({ type: name, aggregation: "", zoom: [] })}
    />
  );
}

const FILE = "file:";
const SERVICE = "service:";

interface SourceProps {
  label: string;
  service: string;
  file: string;
  storedOnly?: boolean;
  onChange: (service: string, file: string) => void;
}

/** A service, all of them, or an uploaded file. */
export function SourcePicker({ label, service, file, storedOnly, onChange }: SourceProps) {
  const selection = during(rangeOf(place()));
  const name = "service_name";
  const services = useCall("ListLabelValues", { selection, name, limit: 5000, withoutCost: true });
  const files = useCall("ListFiles", storedOnly ? null : {}).data?.files ?? [];
  const names = (services.data?.values ?? []).map(({ value = "" }) => value);
  const options: Options = [
    [SERVICE, "All services"],
    ...[...new Set([...names, service])].filter(Boolean).map((n) => [SERVICE + n, n] as const),
    ...files.map(({ id, name: title }) => [FILE + id, `File: ${title ?? id}`] as const),
  ];
  return (
    <Select
      label={label}
      value={file ? FILE + file : SERVICE + service}
      options={options}
      onChange={(value) =>
        value.startsWith(FILE)
          ? onChange("", value.slice(FILE.length))
          : onChange(value.slice(SERVICE.length), "")
      }
    />
  );
}

export function useLabelNames(selection: Selection): string[] {
  return useCall("ListLabels", { selection }).data?.names ?? [];
}

export const labelOptions = (none: string, names: string[]): Options => [
  ["", none],
  ...names.map((name) => [name, name] as const),
];
