// What the programs beside this one share.

/** Calls `round` until the process has used that many more seconds of CPU. */
exports.repeat = function repeat(seconds, round) {
  const end = cpuSeconds() + seconds;
  while (cpuSeconds() < end) round();
};

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/** Under WAIT, prints "waiting" and goes on when standard input is closed. */
exports.pause = function pause() {
  if (!process.env.WAIT) return;
  const fs = require("node:fs");
  fs.writeSync(1, "waiting\n");
  fs.readFileSync(0);
};
