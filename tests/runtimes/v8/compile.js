// compile.js TYPESCRIPT SECONDS: has TypeScript's compiler check its own library of declarations.
const path = require("node:path");
const { pause, repeat } = require("./work.js");

const ts = require(process.argv[2]);
const library = path.join(process.argv[2], "lib/lib.es2022.full.d.ts");

function compile() {
  const program = ts.createProgram([library], { lib: [], strict: true, types: [] });
  ts.getPreEmitDiagnostics(program);
}

pause();
repeat(Number(process.argv[3]), compile);
