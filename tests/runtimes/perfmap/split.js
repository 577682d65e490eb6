// node split.js SECONDS: heavy() takes three times as long as light().
function heavy(x, rounds) {
  for (let i = 0; i < 3 * rounds; i++) x = (Math.imul(x, 1664525) + (x >>> 7)) | 0;
  return x;
}

function light(x, rounds) {
  for (let i = 0; i < rounds; i++) x = (Math.imul(x, 1664525) + (x >>> 7)) | 0;
  return x;
}

function run(seconds) {
  let x = 1;
  for (let turn = 0; process.cpuUsage().user < seconds * 1e6; turn++) {
    x = light(heavy(x, 50000), 50000);
    // V8 holds the end of its jitdump back until it has more to write.
    if (turn % 48 === 0) new Function(`return ${turn}`)();
  }
  return x;
}

run(Number(process.argv[2]));
