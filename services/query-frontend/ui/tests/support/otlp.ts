// Test profiles as OTLP JSON, which can say all that the UI shows: lines, threads, times, spans.

export interface Sample {
  /** Root first. */
  stack: string[];
  value: number | bigint;
  /** Of the last frame. */
  line?: number;
  /** One more frame, which has no name. */
  unnamed?: { binary: string; buildId: string; address: number };
  thread?: number;
  time?: number;
  link?: { traceId: string; spanId: string };
}

export interface Profile {
  service: string;
  /** Unix milliseconds. */
  time: number;
  samples: Sample[];
  labels?: Record<string, string>;
  heap?: boolean;
}

/** Entry 0 of every OTLP table is the empty one. */
class Table<T> {
  readonly entries: T[] = [];
  private readonly known = new Map<string, number>();

  constructor(empty: T) {
    this.index(empty);
  }

  index(entry: T): number {
    const key = JSON.stringify(entry);
    const index = this.known.get(key) ?? this.entries.push(entry) - 1;
    this.known.set(key, index);
    return index;
  }
}

const nanoseconds = (ms: number) => `${ms}000000`;

export function encode(profiles: Profile[]): string {
  const strings = new Table("");
  const table = () => new Table<object>({});
  const [functions, locations, stacks] = [table(), table(), table()];
  const [attributes, links, mappings] = [table(), table(), table()];

  const location = (name: string, line: number) => {
    const file = /^[\w/]{1,60}/.exec(name)?.[0] ?? "odd";
    const functionIndex = functions.index({
      nameStrindex: strings.index(name),
      filenameStrindex: strings.index(`${file}.go`),
    });
    const binary = name.startsWith("syscall.") ? "libc.so.6" : "app";
    const mappingIndex = mappings.index({ filenameStrindex: strings.index(binary) });
    return locations.index({ mappingIndex, lines: [{ functionIndex, line }] });
  };
  const bare = ({ binary, buildId, address }: NonNullable<Sample["unnamed"]>) => {
    const text = (key: string, stringValue: string) =>
      attributes.index({ keyStrindex: strings.index(key), value: { stringValue } });
    const mappingIndex = mappings.index({
      filenameStrindex: strings.index(binary),
      attributeIndices: [text("process.executable.build_id.gnu", buildId)],
    });
    const attributeIndices = [text("profile.frame.type", "native")];
    return locations.index({ mappingIndex, address, attributeIndices });
  };
  const sample = ({ stack, value, line = 10, unnamed, thread, time, link }: Sample) => {
    const frames = stack.map((name, i) => location(name, i === stack.length - 1 ? line : 10));
    if (unnamed) frames.push(bare(unnamed));
    const threadId = { keyStrindex: strings.index("thread.id"), value: { intValue: thread } };
    return {
      stackIndex: stacks.index({ locationIndices: frames.reverse() }),
      values: [String(value)],
      attributeIndices: thread ? [attributes.index(threadId)] : [],
      linkIndex: link ? links.index(link) : 0,
      timestampsUnixNano: time ? [nanoseconds(time)] : [],
    };
  };
  const valueType = (type: string, unit: string) => ({
    typeStrindex: strings.index(type),
    unitStrindex: strings.index(unit),
  });
  const resourceProfiles = profiles.map(({ service, time, samples, labels, heap }) => {
    const profile = {
      sampleType: heap ? valueType("inuse_space", "bytes") : valueType("cpu", "nanoseconds"),
      periodType: heap ? valueType("space", "bytes") : valueType("cpu", "nanoseconds"),
      timeUnixNano: nanoseconds(time),
      durationNano: nanoseconds(heap ? 300_000 : 30_000),
      samples: samples.map(sample),
    };
    const pairs = Object.entries({ "service.name": service, ...labels });
    return {
      resource: { attributes: pairs.map(([key, text]) => ({ key, value: { stringValue: text } })) },
      scopeProfiles: [{ profiles: [profile] }],
    };
  });
  const dictionary = {
    mappingTable: mappings.entries,
    locationTable: locations.entries,
    functionTable: functions.entries,
    linkTable: links.entries,
    stringTable: strings.entries,
    attributeTable: attributes.entries,
    stackTable: stacks.entries,
  };
  return JSON.stringify({ resourceProfiles, dictionary });
}
