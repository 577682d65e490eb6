// kinds.js SECONDS: spends that long in each kind of stack, one after the other.
const crypto = require("node:crypto");
const { once } = require("node:events");
const path = require("node:path");
const vm = require("node:vm");
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const { pause, repeat } = require("./work.js");

const seconds = Number(isMainThread ? process.argv[2] : workerData);
let sum = 1;

function spin() {
  for (let i = 0; i < 100000; i++) sum = (sum * 5 + i) & 0xffff;
}

function hashes() {
  crypto.pbkdf2Sync("password", "salt", 1000, 32, "sha256");
}

// Optimised code calls the C function without telling the runtime.
function powers() {
  for (let i = 0; i < 1000; i++) sum = 1 + (Math.sinh(1 + i / sum / 1000) & 255);
}

function compare(a, b) {
  spin();
  return a - b;
}

function sorts() {
  [3, 1, 2].sort(compare);
}

const reentered = new vm.Script("callback()", { filename: "reentered.js", lineOffset: 40 });
const context = vm.createContext({ callback: spin });

function reenters() {
  reentered.runInContext(context);
}

const text = "ab".repeat(500);

function matches() {
  sum += /(a|b)*c/.test(text);
}

// A function that counts its argument down to 0.
const countdown = new WebAssembly.Instance(
  new WebAssembly.Module(
    Buffer.from(
      "0061736d0100000001050160017f00030201000705010166" +
        "00000a10010e000340200041016b22000d000b0b",
      "hex",
    ),
  ),
).exports.f;

function assembles() {
  countdown(1000000);
}

class Shape {
  constructor() {
    spin();
  }

  static größe𝛑() {
    return new Shape();
  }
}

const names = {};
names.inferred = function () {
  [0].forEach(() => Shape.größe𝛑()); // anonymous
};

function descend(depth) {
  if (depth) descend(depth - 1);
  else spin();
}

const descends = () => descend(300);

// Its source has each kind of line end, and is a string of several parts.
const ends = "(call) => function ends() {\r\n\r//\u2028\ncall();}";
const endings = vm.runInThisContext(" ".repeat(70000) + ends, { filename: "ends.js" })(spin);

function collects() {
  global.gc();
}

function works() {
  spin();
}

async function main() {
  pause();
  const rounds = [hashes, powers, sorts, reenters, matches, assembles, names.inferred, descends];
  for (const round of [...rounds, endings, collects]) repeat(seconds, round);
  const module = await import(path.join(__dirname, "module.mjs"));
  await module.awaits(() => repeat(seconds, spin));
  // The second gets the addresses and the script IDs that the first had.
  for (let i = 0; i < 2; i++) await once(new Worker(__filename, { workerData: seconds }), "exit");
}

if (isMainThread) main();
else repeat(2 * seconds, works);
