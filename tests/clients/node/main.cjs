// An ordinary Node.js program with the Pyroscope SDK. Its argument is the server's URL.
const pyroscope = require("@pyroscope/nodejs");

const held = [];

function hotFunction() {
  let total = 0;
  for (let i = 0; i < 30_000_000; i++) total = (total * 31 + i) | 0;
  return total;
}

function holdMemory() {
  for (let i = 0; i < 64; i++) held.push(new Array(100_000).fill(i));
}

pyroscope.init({
  appName: "node-app",
  serverAddress: process.argv[2],
  tags: { env: "test" },
  flushIntervalMs: 1000,
  wall: { collectCpuTime: true },
});
pyroscope.start();
holdMemory();
setInterval(() => pyroscope.wrapWithLabels({ route: "checkout" }, hotFunction), 100);
setTimeout(() => process.exit(), 600_000);
