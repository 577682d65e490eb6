import { useRequest } from "../lib/api";
import { sentence, shorten } from "../lib/format";
import { isUtc } from "../lib/selection";
import { formatTime } from "../lib/time";

interface Rejection {
  reason: string;
  cause: string;
  service?: string;
  sender?: string;
  userAgent?: string;
  lastTime: string;
  count: number;
}

export const useRejections = () => useRequest<{ rejections?: Rejection[] }>("ingest/rejections");

export function Rejections({ list = [] }: { list?: Rejection[] }) {
  return (
    <section class="card flush scrolling">
      <table class="data roomy" aria-label="Rejected">
        <thead>
          <tr>
            <th>Rejected from</th>
            <th>Why</th>
            <th class="number">Times</th>
            <th class="number">Last</th>
          </tr>
        </thead>
        <tbody>
          {list.map(({ reason, cause, service, sender, userAgent, lastTime, count }, index) => (
            <tr key={index}>
              <th scope="row" title={userAgent}>
                {shorten(service || "Unknown service", 40)}
                <div class="muted">{sender}</div>
              </th>
              <td class="prose">
                {sentence(cause)}
                <div class="muted name">{reason}</div>
              </td>
              <td class="number">{count.toLocaleString("en-US")}</td>
              <td class="number">{formatTime(Date.parse(lastTime), isUtc())}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
