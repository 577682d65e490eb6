// proto/flarestack/v1/regressions.proto and insights.proto as JSON.
import type { Int, ProfileType, Selection, Steps, Summarized } from "../lib/messages";

/** What findings and leaks share: a place in the code, and two selections that show it. */
export interface Located {
  service?: string;
  function?: string;
  path?: string[];
  type?: ProfileType;
  baseline?: Selection;
  head?: Selection;
  message?: string;
}

export interface Finding extends Located {
  id?: string;
  baseVersion?: string;
  version?: string;
  timeNs?: Int;
  increase?: number;
  increaseLow?: number;
  increaseHigh?: number;
  rate?: number;
}

export interface Comparison {
  type?: ProfileType;
  baseline?: { version?: string };
  head?: { version?: string };
  verdict?: "VERDICT_REGRESSION" | "VERDICT_TOO_LITTLE_DATA";
  detectable?: number;
  notes?: string[];
}

export interface Leak extends Located {
  perHour?: number;
  timesNs?: Int[];
  values?: Int[];
  labels?: { name?: string; value?: string }[];
  growingLives?: number;
  lives?: number;
}

export interface Prices {
  coreHour?: number;
  gibHour?: number;
  currency?: string;
}

export interface CostPart {
  total?: Int;
  withCallees?: Int;
  previousTotal?: Int;
  values?: Int[];
}

export interface CostRow {
  name?: string;
  category?: string;
  cpu?: CostPart;
  memory?: CostPart;
  cores?: number;
  money?: number;
  monthlyMoney?: number;
}

export interface CostReply extends Summarized, Steps {
  rows?: CostRow[];
  rowCount?: number;
  total?: CostRow;
  categories?: CostRow[];
  prices?: Prices;
}

export interface RegressionCalls {
  FindRegressions: [
    { selection: Selection },
    { regressions?: Finding[]; comparisons?: Comparison[]; notes?: string[] },
  ];
  ListFindings: [
    { service?: string; fromNs?: Int; limit: number },
    { findings?: Finding[]; findingCount?: number; enabled?: boolean },
  ];
  ListReleases: [
    { selection: Selection },
    { releases?: { version?: string; firstNs?: Int; isNew?: boolean }[] },
  ];
}

export interface InsightCalls {
  GetCost: [
    {
      selection: Selection;
      by?: string;
      label?: string;
      limit: number;
      prices: Prices;
      withTrend: boolean;
      withCategories: boolean;
    },
    CostReply,
  ];
  FindLeaks: [
    { selection: Selection },
    { leaks?: Leak[]; leakCount?: number; lives?: number; notes?: string[] },
  ];
}
