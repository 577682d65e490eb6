// Two hours of a small company, up to NOW. Costs are in thousandths of a core.
import type { Profile, Sample } from "./otlp";

export const NOW = Date.parse("2025-03-31T10:00:00Z");
export const MINUTE = 60_000;
export const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
export const SPAN = "00f067aa0ba902b7";

type Costs = Record<string, number>;

const HTTP = "net/http.(*conn).serve;net/http.(*ServeMux).ServeHTTP";
const ORDER = `${HTTP};shop/api.placeOrder`;
const CART = `${HTTP};shop/api.viewCart`;
const DECODE = "encoding/json.Unmarshal;encoding/json.(*decodeState).object";
const QUERY = "database/sql.(*DB).Query;pgx.(*Conn).exec";
const WRITE = "net.(*conn).Write;internal/poll.(*FD).Write;syscall.write";
const RENDER = "html/template.(*Template).Execute;text/template.(*state).walk";
const GC = "runtime.gcBgMarkWorker;runtime.gcDrain";
const COUPON = `${ORDER};shop/pricing.Total;shop/pricing.validateCoupon`;

/** 3 cores. */
const CHECKOUT: Costs = {
  [`${ORDER};${DECODE}`]: 180,
  [`${ORDER};${DECODE};reflect.Value.Set`]: 90,
  [`${ORDER};${DECODE};encoding/json.unquote;runtime.mallocgc`]: 110,
  [`${ORDER};shop/pricing.Total`]: 60,
  [`${ORDER};shop/pricing.Total;shop/pricing.applyTax;math/big.(*Rat).Mul`]: 170,
  [`${ORDER};shop/pricing.Total;shop/pricing.applyTax;math/big.(*Rat).Mul;math/big.nat.mul`]: 130,
  [COUPON]: 100,
  [`${ORDER};shop/stock.Reserve;${QUERY}`]: 80,
  [`${ORDER};shop/stock.Reserve;${QUERY};${WRITE}`]: 160,
  [`${ORDER};shop/auth.Verify;crypto/rsa.VerifyPSS;crypto/bigmod.(*Nat).Exp`]: 720,
  [`${CART};${RENDER}`]: 150,
  [`${CART};${RENDER};text/template.(*state).walk;html/template.escape`]: 140,
  [`${CART};${RENDER};text/template.(*state).walk;reflect.Value.Call;runtime.mallocgc`]: 120,
  [`${CART};compress/gzip.(*Writer).Write;compress/flate.(*compressor).deflate`]: 260,
  [`${CART};${WRITE}`]: 70,
  "net/http.(*conn).serve;net/http.readRequest;net/textproto.ReadMIMEHeader": 100,
  [`${GC};runtime.scanobject`]: 220,
  [`${GC};runtime.scanobject;runtime.findObject`]: 80,
  "runtime.mcall;runtime.schedule;runtime.findRunnable": 60,
};

/** Version 1.10.0, from 09:30, adds a core. */
const REGRESSION: Costs = {
  [`${COUPON};regexp.MustCompile;regexp/syntax.Parse`]: 800,
  [`${COUPON};regexp.MustCompile;runtime.mallocgc`]: 200,
};

/** In `search`, from 09:40 to 09:44. */
const SPIKE: Costs = { "search/index.(*Writer).flush;search/index.mergeSegments": 4500 };

const OTHERS: Record<string, Costs> = {
  search: {
    [`${HTTP};search/rank.score`]: 1400,
    [`${HTTP};${DECODE}`]: 400,
    [`${GC};runtime.scanobject`]: 200,
  },
  thumbnails: { "main.resize;image/jpeg.Decode": 1000, "main.resize;image/draw.Scale": 600 },
  gateway: { [`${HTTP};crypto/tls.(*Conn).Handshake`]: 900, [`${HTTP};${DECODE}`]: 300 },
  billing: { "main.invoice;pdf.render": 400, [`main.invoice;${QUERY}`]: 100 },
  mailer: { "main.send;net/smtp.SendMail": 60 },
};
const HEAP_MIB = { checkout: 512, search: 3072, thumbnails: 800, gateway: 96, billing: 200 };

/** Load swings by whole percents that cancel out in every five minutes. */
const SWING = [0, 3, 5, 2, 4, 0, -3, -5, -2, -4];

/** 30 seconds' worth, with `percent` of the load. */
function samples(costs: Costs, percent: number): Sample[] {
  return Object.entries(costs).map(([stack, cost]) => ({
    stack: stack.split(";"),
    value: cost * 300_000 * percent,
  }));
}

/** One request in `payments`: 6 s on two threads, in two spans, on two lines. */
function traced(): Profile {
  const time = NOW - 10 * MINUTE;
  const at = (second: number) => time + second * 1000;
  const stack = ["main.charge", "main.sign"];
  const link = { traceId: TRACE, spanId: SPAN };
  const other = { traceId: "1".repeat(32), spanId: "2".repeat(16) };
  return {
    service: "payments",
    time,
    samples: [
      { stack, value: 3e9, line: 41, thread: 7, time: at(1), link },
      { stack, value: 1e9, line: 57, thread: 7, time: at(12), link },
      { stack: ["main.refund"], value: 2e9, thread: 8, time: at(20), link: other },
    ],
  };
}

export function fleet(): Profile[] {
  const profiles = [traced()];
  for (let step = 0; step < 240; step++) {
    const time = NOW - 120 * MINUTE + step * 30_000;
    const load = (phase: number) => 100 + (SWING[(step + phase) % SWING.length] ?? 0);
    const released = time >= NOW - 30 * MINUTE;
    const spiking = time >= NOW - 20 * MINUTE && time < NOW - 16 * MINUTE;
    for (const [region, part] of Object.entries({ eu: 0.75, us: 0.25 }))
      profiles.push({
        service: "checkout",
        time,
        labels: { region, version: released ? "1.10.0" : "1.9.0" },
        samples: samples({ ...CHECKOUT, ...(released && REGRESSION) }, load(0) * part),
      });
    for (const [phase, [service, costs]] of Object.entries(OTHERS).entries()) {
      const spike = service === "search" && spiking ? samples(SPIKE, 100) : [];
      profiles.push({ service, time, samples: [...samples(costs, load(phase * 3)), ...spike] });
    }
    if (step % 10) continue;
    for (const [service, mib] of Object.entries(HEAP_MIB)) {
      const value = mib * 2 ** 20 * (service === "thumbnails" && step < 120 ? 2 : 1);
      // In `gateway`, 2 MiB move from the cache to a leak every five minutes.
      const leaked = service === "gateway" ? (step / 5) * 2 ** 20 : 0;
      const held = [{ stack: ["main.cache"], value: value - leaked }];
      if (leaked) held.push({ stack: ["main.accept", "main.track", "bytes.Clone"], value: leaked });
      profiles.push({ service, time, heap: true, samples: held });
    }
  }
  return profiles;
}
