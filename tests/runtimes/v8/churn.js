// churn.js SECONDS: compiles, runs and drops scripts that differ only in a number, and collects
// all the time. Script N is only ever called through witness_M, where M is N modulo 64.
// It needs --allow-natives-syntax, --expose-gc and --no-compilation-cache.
const vm = require("node:vm");
const { pause, repeat } = require("./work.js");

const natives = (call) => new Function("f", `%${call}(f)`);
const prepare = natives("PrepareFunctionForOptimization");
const optimise = natives("OptimizeFunctionOnNextCall");
const leave = natives("NeverOptimizeFunction");

const witnesses = Array.from({ length: 64 }, (_, m) => {
  const witness = vm.runInThisContext(`(function witness_${m}(f, count) { f(count); })`);
  leave(witness);
  return witness;
});

function make(n) {
  const source = `(() => {
    function inner_${n}(count) {
      let x = 1;
      for (let i = 0; i < count; i++) x = (x * 5 + i) & 0xffff;
      return x;
    }
    function outer_${n}(count) {
      return inner_${n}(count) + 1;
    }
    const holder = {};
    holder.inferred_${n} = (count) => outer_${n}(count) + 1;
    return [outer_${n}, inner_${n}, holder.inferred_${n}];
  })()`;
  const [outer, inner, inferred] = vm.runInThisContext(source, { filename: `script_${n}.js` });
  const witness = witnesses[n % witnesses.length];
  if (n % 3) {
    prepare(outer);
    prepare(inner);
    witness(outer, 10);
    optimise(outer);
  }
  return () => witness(inferred, n % 3 ? 300000 : 20000);
}

// A few live on among the garbage, and so are moved.
const survivors = [];
let made = 100000;

function round() {
  for (let i = 0; i < 4; i++) {
    const run = make(made++);
    run();
    if (made % 23 === 0) survivors[made % 5] = run;
  }
  survivors.forEach((run) => run());
  global.gc();
}

pause();
repeat(Number(process.argv[2]), round);
