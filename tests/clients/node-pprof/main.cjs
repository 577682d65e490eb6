// A Node.js service that serves its wall-clock and heap profiles as pprof.
const http = require("node:http");
const pprof = require("@datadog/pprof");

pprof.heap.start(64 * 1024, 64);
const kept = [];

function hotFunction() {
  if (kept.length < 50) kept.push(new Array(10_000).fill(kept.length));
  for (const end = Date.now() + 20; Date.now() < end; );
}
setInterval(hotFunction, 100);

const [host, port] = process.argv[2].split(":");
http
  .createServer(async (request, response) => {
    const url = new URL(request.url, "http://localhost");
    const durationMillis = 1000 * Number(url.searchParams.get("seconds"));
    const profile =
      url.pathname === "/debug/pprof/profile"
        ? await pprof.time.profile({ durationMillis })
        : pprof.heap.profile();
    response.end(await pprof.encode(profile));
  })
  .listen(Number(port), host);
