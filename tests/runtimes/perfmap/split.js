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
    const rounds = 25000 + ((turn * 7919) % 50000); // Never in step with the samples.
    x = light(heavy(x, rounds), rounds);
    // V8 holds the end of its jitdump back until it has more to write.
    if (turn % 48 === 0) new Function(`return ${turn}`)();
  }
  return x;
}

run(Number(process.argv[2]));
