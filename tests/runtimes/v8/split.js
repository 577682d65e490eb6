// split.js SECONDS: spends three quarters of its time below heavy(), and one below light().
const { pause, repeat } = require("./work.js");

function spin(count, x) {
  for (let i = 0; i < count; i++) x = (Math.imul(x, 75) + i) & 0xffffff; // in spin
  return x;
}

function heavy(count, x) {
  return spin(3 * count, x); // in heavy
}

function light(count, x) {
  return spin(count, x); // in light
}

function both(count, x) {
  x = heavy(count, x); // calls heavy
  return light(count, x); // calls light
}

let sum = 1;

function round() {
  for (let i = 0; i < 500; i++) sum = both(1000 + (sum & 255), sum); // in round
}

function main() {
  // Short calls, so that the callers are optimised as early as the loop.
  for (let i = 0; i < 100000; i++) sum = both(2, sum);
  pause();
  repeat(Number(process.argv[2]), round);
}

main();
