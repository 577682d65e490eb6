// Where live heap or goroutines grow steadily.
import { useCall } from "../lib/api";
import { approximate, formatInt, formatValue } from "../lib/format";
import type { Place } from "../lib/place";
import { formatSpan, toMs } from "../lib/time";
import { Answer, Notice } from "../parts/Answer";
import { Sparkline } from "../parts/cells";
import { typeTitle } from "../parts/pickers";
import type { Leak } from "./messages";
import { Choices, selectedBy, Where } from "./shared";

function Row({ leak }: { leak: Leak }) {
  const { type, values = [], timesNs = [], labels = [] } = leak;
  const process = labels.map(({ name, value }) => `${name}=${value}`).join(", ");
  return (
    <tr>
      <Where of={leak} how={{ normalize: "absolute" }} aside={process} />
      <td class="number">
        <span class="growth grew">+{formatValue(leak.perHour ?? 0, type?.unit)}</span>{" "}
        <span class="clipped muted">{typeTitle(type)}</span>
      </td>
      <td class="optional">
        <Sparkline values={values.map(approximate)} />
      </td>
      <td class="number optional">
        {formatInt(values.at(-1), type?.unit)}{" "}
        <span class="clipped muted">
          after {formatSpan(toMs(timesNs.at(-1)) - toMs(timesNs[0]))}
        </span>
      </td>
      <td class="number optional">
        {leak.growingLives} of {leak.lives}
      </td>
    </tr>
  );
}

export function Leaks({ at }: { at: Place }) {
  const query = useCall("FindLeaks", { selection: selectedBy(at) });
  return (
    <>
      <div class="row heading">
        <h1>Leaks</h1>
        <span class="muted">What grows steadily for as long as a process lives</span>
      </div>
      <Choices at={at} />
      <section class="card flush">
        <Answer query={query}>
          {({ leaks, lives }) =>
            leaks ? (
              <table class="data insights" aria-label="Leaks">
                <thead>
                  <tr>
                    <th>Function</th>
                    <th class="number figure">An hour</th>
                    <th class="trend optional">Its worst life</th>
                    <th class="number figure optional">Reached</th>
                    <th class="number change optional">Lives</th>
                  </tr>
                </thead>
                <tbody>
                  {leaks.map((leak, index) => (
                    <Row key={index} leak={leak} />
                  ))}
                </tbody>
              </table>
            ) : (
              <Notice title={lives ? "No leaks" : "Too little data to tell"}>
                <p>
                  {lives
                    ? "Nothing grew steadily. A sawtooth, or a cache that levels off, does not count."
                    : "It takes eight profiles of live heap or goroutines from one process."}
                </p>
              </Notice>
            )
          }
        </Answer>
      </section>
      {query.data?.notes?.map((note) => (
        <p class="muted" key={note}>
          {note}
        </p>
      ))}
    </>
  );
}
