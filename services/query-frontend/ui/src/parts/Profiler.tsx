// Chooses between the agent's profiles of a service and its own, by editing the selector.
import { go, place } from "../lib/place";
import { labelIn, withLabel, withoutLabel } from "../lib/selector";
import { Select } from "./controls";

const LABEL = "profile_source";
const AGENT = "flarestack-agent";

const CHOICES = [
  ["", "Automatic"],
  ["=", "The agent"],
  ["!=", "The service's own"],
] as const;

/** Shown where the agent has sent profiles. `labels` are the service's label names. */
export function ProfilerSelect({ labels }: { labels: string[] }) {
  const { selector } = place();
  if (!labels.includes(LABEL)) return null;
  const chosen = ["=", "!="].find((operator) => labelIn(selector, LABEL, operator) === AGENT);
  const choose = (operator: string) =>
    go({
      selector: operator
        ? withLabel(selector, LABEL, AGENT, operator)
        : withoutLabel(selector, LABEL),
      zoom: [],
    });
  return <Select label="Profiler" value={chosen ?? ""} options={CHOICES} onChange={choose} />;
}
