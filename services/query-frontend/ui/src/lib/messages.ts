// proto/flarestack/v1/query.proto as JSON. Empty fields are left out, so all are optional.

import type { InsightCalls, RegressionCalls } from "../insight/messages";

/** A 64-bit integer in decimal, which a JavaScript number could not hold. */
export type Int = string;

export interface Selection {
  type?: string;
  service?: string;
  selector?: string;
  fromNs?: Int;
  toNs?: Int;
  aggregation?: string;
  focus?: string;
  ignore?: string;
  hide?: string;
  spanIds?: string[];
  traceIds?: string[];
  fileId?: string;
}

export interface View {
  grouping?: string;
  rootLabels?: string[];
  foldRecursion?: boolean;
  inverted?: boolean;
  zoom?: string[];
}

export interface ProfileType {
  id?: string;
  name?: string;
  unit?: string;
  kind?: "KIND_CUMULATIVE" | "KIND_SNAPSHOT";
}

export interface NoMatch {
  part?: string;
  message?: string;
  near?: string[];
  firstNs?: Int;
  lastNs?: Int;
}

export interface Summary {
  type?: ProfileType;
  aggregation?: string;
  fromNs?: Int;
  toNs?: Int;
  total?: Int;
  rate?: number;
  notes?: string[];
  noMatch?: NoMatch;
}

export interface Cost {
  self?: Int;
  total?: Int;
}

export interface FunctionCost extends Cost {
  name?: string;
}

export interface Graph {
  names?: string[];
  packages?: string[];
  binaries?: string[];
  other?: number;
  name?: number[];
  depth?: number[];
  self?: Int[];
  total?: Int[];
  baseSelf?: Int[];
  baseTotal?: Int[];
}

export interface Usage {
  type?: ProfileType;
  total?: Int;
  rate?: number;
  previousTotal?: Int;
  isNew?: boolean;
  values?: Int[];
  topFunction?: FunctionCost;
}

export interface Service {
  name?: string;
  types?: string[];
  firstNs?: Int;
  lastNs?: Int;
  profiles?: Int;
  bytes?: Int;
  cost?: Usage;
  memory?: Usage;
}

export interface Series {
  labels?: { name?: string; value?: string }[];
  values?: Int[];
  selfValues?: Int[];
  total?: Int;
  rate?: number;
}

export interface Steps {
  startNs?: Int;
  stepNs?: Int;
}

export interface SeriesReply extends Steps {
  stepCount?: number;
  series?: Series[];
  other?: Series;
  seriesCount?: number;
  summary?: Summary;
}

export interface Call {
  caller?: number;
  callee?: number;
  total?: Int;
  indirect?: boolean;
}

export interface ServiceMatch {
  service?: string;
  type?: string;
  matched?: Int;
  rate?: number;
  total?: Int;
  functions?: FunctionCost[];
  functionCount?: number;
}

export interface FunctionChange {
  name?: string;
  baseSelf?: Int;
  baseTotal?: Int;
  headSelf?: Int;
  headTotal?: Int;
  selfChange?: number;
  totalChange?: number;
}

export interface DiffReply {
  graph?: Graph;
  functions?: FunctionChange[];
  functionCount?: number;
  baseScale?: number;
  headScale?: number;
  baseline?: Summary;
  head?: Summary;
}

export interface StoredFile {
  id?: string;
  name?: string;
  format?: string;
  bytes?: Int;
  uploadedNs?: Int;
  expiresNs?: Int;
}

export interface Status {
  services?: Service[];
  profiles?: Int;
  bytes?: Int;
  retentionNs?: Int;
  tenant?: string;
  nowNs?: Int;
  version?: string;
}

interface Selected {
  selection: Selection;
}

interface Viewed extends Selected {
  view?: View;
}

interface Listed {
  sort?: string;
  limit?: number;
  search?: string;
}

export interface Summarized {
  summary?: Summary;
}

export interface DiffRequest extends Listed {
  baseline: Selection;
  head: Selection;
  view: View;
  normalization: string;
  maxNodes: number;
}

export interface ExportRequest extends Viewed {
  format: string;
  maxNodes?: number;
  baseline?: Selection;
  normalization?: string;
}

/** Each call's request and reply. */
export interface Calls extends RegressionCalls, InsightCalls {
  ListServices: [
    Selected & {
      prefix?: string;
      limit?: number;
      withMemory?: boolean;
      withTrend?: boolean;
      withTopFunction?: boolean;
    },
    Summarized & Steps & { services?: Service[]; serviceCount?: number },
  ];
  ListTypes: [Selected, { types?: ProfileType[] }];
  ListLabels: [Selected, { names?: string[] }];
  ListLabelValues: [
    Selected & { name: string; prefix?: string; limit?: number; withoutCost?: boolean },
    { values?: { value?: string }[] },
  ];
  GetFlameGraph: [
    Viewed & { maxNodes?: number; search?: string; withBinaries?: boolean },
    Summarized & { graph?: Graph; matched?: Int },
  ];
  ListFunctions: [
    Viewed & Listed,
    Summarized & { functions?: FunctionCost[]; functionCount?: number },
  ];
  GetCalls: [
    Viewed & { function: string; maxNodes?: number },
    Summarized & { function?: FunctionCost; callers?: Graph; callees?: Graph },
  ];
  GetCallGraph: [
    Viewed & { maxFunctions: number },
    Summarized & { functions?: FunctionCost[]; calls?: Call[]; functionCount?: number },
  ];
  ListLines: [
    Selected & { function: string },
    Summarized & { lines?: (Cost & { file?: string; line?: number })[]; function?: FunctionCost },
  ];
  GetSeries: [
    Selected & {
      maxSteps?: number;
      groupBy?: string[];
      limit?: number;
      function?: string;
      sampleTimes?: boolean;
    },
    SeriesReply,
  ];
  ListSpans: [
    Selected & { limit: number },
    Summarized & {
      spans?: { spanId?: string; traceId?: string; timeNs?: Int; total?: Int }[];
      spanCount?: number;
    },
  ];
  SearchFunctions: [
    Selected & { expression: string; functionsPerService: number },
    Summarized & { services?: ServiceMatch[]; serviceCount?: number; matched?: Int },
  ];
  Diff: [DiffRequest, DiffReply];
  Export: [ExportRequest, Summarized & { data?: string; fileName?: string }];
  UploadFile: [{ name: string; data: string }, { file?: StoredFile }];
  ListFiles: [object, { files?: StoredFile[] }];
  DeleteFile: [{ id: string }, object];
  ListMissingSymbols: [
    Selected & { limit: number },
    Summarized & { binaries?: UnnamedBinary[]; binaryCount?: number; unnamed?: Int },
  ];
  GetStatus: [object, Status];
}

export interface UnnamedBinary extends Cost {
  buildId?: string;
  binary?: string;
  services?: string[];
  hasSymbols?: boolean;
}
