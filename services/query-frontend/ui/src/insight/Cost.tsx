// Cores, memory and money, by who or what spends them.
import { useState } from "preact/hooks";
import { More, PAGE } from "../explore/FunctionTable";
import { seriesColor } from "../flame/colors";
import { useCall } from "../lib/api";
import {
  approximate,
  formatExact,
  formatInt,
  formatPercent,
  formatRate,
  share,
  shorten,
} from "../lib/format";
import { go, link, linkTo, type Place } from "../lib/place";
import { enumValue } from "../lib/selection";
import { withLabel } from "../lib/selector";
import { isDark } from "../lib/settings";
import { Answer, Notes } from "../parts/Answer";
import { Bar, Growth, Name, Sparkline } from "../parts/cells";
import { Menu, Select, TextField } from "../parts/controls";
import { useLabelNames } from "../parts/pickers";
import { rangeIn, ratesOf } from "../parts/steps";
import { Swatch } from "../parts/TimeChart";
import type { CostReply, CostRow, Prices } from "./messages";
import { Choices, selectedBy } from "./shared";

const LABEL = "label:";
const WAYS = [
  ["service", "Service"],
  ["library", "Library"],
  ["function", "Function"],
  ["category", "Category"],
] as const;
const CATEGORIES = ["OWN", "LIBRARY", "RUNTIME", "KERNEL"].map((name) => `CATEGORY_${name}`);
const CPU = { id: ":cpu", unit: "nanoseconds" };

const colorOf = ({ category = "" }: CostRow) => CATEGORIES.indexOf(category);
const hasPrices = (prices: Prices = {}) => Boolean(prices.coreHour || prices.gibHour);

function formatMoney(value = 0, prices: Prices = {}): string {
  const digits = value >= 1000 ? 0 : 2;
  const precision = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const amount = value > 0 && value < 0.005 ? "<0.01" : value.toLocaleString("en-US", precision);
  return `${amount} ${prices.currency ?? ""}`;
}

/** Where a row leads: one level further down. */
function linkOf(at: Place, by: string, { name = "", category }: CostRow): string | undefined {
  const { service, selector } = at;
  if (by === "service") return link({ service: name, by: "" });
  if (by.startsWith(LABEL))
    return link({ selector: withLabel(selector, by.slice(LABEL.length), name), by: "" });
  if (by === "function") return linkTo("explore", { service, selector, function: name });
  if (by === "library" && category === "CATEGORY_LIBRARY")
    return linkTo(service ? "explore" : "search", { service, selector, search: name });
  return undefined;
}

function Row({ row, reply, href }: { row: CostRow; reply: CostReply; href?: string }) {
  const { cpu = {}, memory = {}, name = "(none)" } = row;
  const fraction = share(cpu.total, reply.total?.cpu?.total);
  const callees = cpu.withCallees && `; ${formatExact(cpu.withCallees)} with what it calls`;
  return (
    <tr>
      <th scope="row">
        <a class="row nowrap" href={href}>
          {row.category && <Swatch index={colorOf(row)} />}
          {row.category ? <Name name={name} /> : <b class="clipped">{shorten(name, 200)}</b>}
        </a>
      </th>
      {hasPrices(reply.prices) && (
        <td class="number">{formatMoney(row.monthlyMoney, reply.prices)}</td>
      )}
      <td class="number cost" title={formatExact(cpu.total, CPU.unit) + (callees ?? "")}>
        <Bar fraction={fraction} />
        <span class="amount">{formatRate(row.cores ?? 0, CPU)}</span>{" "}
        <span class="percent">{formatPercent(fraction)}</span>
      </td>
      <td class="optional">
        <Sparkline
          values={ratesOf(cpu.values ?? [], reply, rangeIn(reply.summary), CPU).slice(1, -1)}
        />
      </td>
      <td class="number optional">
        <Growth before={approximate(cpu.previousTotal)} after={approximate(cpu.total)} />
      </td>
      <td class="number optional" title={formatExact(memory.total, "bytes")}>
        {memory.total ? formatInt(memory.total, "bytes") : "–"}
      </td>
    </tr>
  );
}

function Whole({ reply }: { reply: CostReply }) {
  const { total = {}, prices } = reply;
  const parts = (reply.categories ?? []).filter(({ cpu }) => cpu?.total);
  const money = (value?: number) => (hasPrices(prices) ? formatMoney(value, prices) : "No prices");
  const facts = [
    ["CPU", formatRate(total.cores ?? 0, CPU)],
    ["Live heap", formatInt(total.memory?.total, "bytes")],
    ["In this range", money(total.money)],
    ["A month like it", money(total.monthlyMoney)],
  ];
  return (
    <>
      <dl class="facts">
        {facts.map(([name, value]) => (
          <div class="card" key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {parts.length > 0 && (
        <section class="card column">
          <div class="split">
            {parts.map((part) => (
              <span
                key={part.name}
                style={{
                  flexGrow: 100 * share(part.cpu?.total, total.cpu?.total),
                  background: seriesColor(colorOf(part), isDark()),
                }}
              />
            ))}
          </div>
          <ul class="row split-key" aria-label="Where the CPU goes">
            {parts.map((part) => (
              <li key={part.name}>
                <Swatch index={colorOf(part)} />{" "}
                <b>{formatPercent(share(part.cpu?.total, total.cpu?.total))}</b> {part.name}
              </li>
            ))}
          </ul>
        </section>
      )}
    </>
  );
}

function PriceMenu({ at, used = {} }: { at: Place; used?: Prices }) {
  const field = (key: "core_price" | "gib_price", label: string, now = 0) => (
    <TextField
      label={`${label}, in ${used.currency ?? "money"}`}
      placeholder={String(now)}
      value={at[key]}
      onCommit={(text) => go({ [key]: text })}
    />
  );
  return (
    <Menu title={<span class="caret">Prices</span>}>
      {() => (
        <div class="column">
          {field("core_price", "A core for an hour", used.coreHour)}
          {field("gib_price", "A GiB for an hour", used.gibHour)}
        </div>
      )}
    </Menu>
  );
}

/** What is no number goes as one that the server refuses, and explains. */
const priceOf = (text: string) => (Number.isFinite(Number(text)) ? Number(text) : -1);

export function Cost({ at }: { at: Place }) {
  const [limit, setLimit] = useState(PAGE);
  const selection = selectedBy(at);
  const labels = useLabelNames(selection).filter((name) => name !== "service_name");
  const by = at.by || (at.service ? "library" : "service");
  const ways = [...WAYS, ...labels.map((name) => [LABEL + name, `Label ${name}`] as const)];
  const label = by.startsWith(LABEL) ? by.slice(LABEL.length) : "";
  const query = useCall("GetCost", {
    selection,
    by: enumValue("COST_BY", label ? "label" : by),
    label,
    limit,
    prices: { coreHour: priceOf(at.core_price), gibHour: priceOf(at.gib_price) },
    withTrend: true,
    withCategories: true,
  });
  return (
    <>
      <div class="row heading">
        <h1>Cost</h1>
        <span class="spacer" />
        <PriceMenu at={at} used={query.data?.prices} />
      </div>
      <Choices at={at}>
        <Select label="By" value={by} options={ways} onChange={(way) => go({ by: way })} />
      </Choices>
      <Notes summaries={[query.data?.summary]} />
      <Answer query={query}>
        {(reply) => (
          <div class="column">
            <Whole reply={reply} />
            <section class="card flush">
              <table class="data insights costs" aria-label="Costs">
                <thead>
                  <tr>
                    <th>{label || WAYS.find(([way]) => way === by)?.[1]}</th>
                    {hasPrices(reply.prices) && <th class="number figure">A month</th>}
                    <th class="number cost">CPU</th>
                    <th class="trend optional">Trend</th>
                    <th class="number change optional">Change</th>
                    <th class="number change optional">Live heap</th>
                  </tr>
                </thead>
                <tbody>
                  {reply.rows?.map((row) => (
                    <Row key={row.name} row={row} reply={reply} href={linkOf(at, by, row)} />
                  ))}
                </tbody>
              </table>
              <More
                shown={reply.rows?.length ?? 0}
                count={reply.rowCount}
                noun="row"
                onMore={() => setLimit(limit * 4)}
              />
            </section>
          </div>
        )}
      </Answer>
    </>
  );
}
