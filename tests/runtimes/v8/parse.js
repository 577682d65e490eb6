// parse.js TYPESCRIPT SECONDS: has TypeScript's compiler parse the declarations of the DOM.
const fs = require("node:fs");
const path = require("node:path");
const { repeat } = require("./work.js");

const ts = require(process.argv[2]);
const text = fs.readFileSync(path.join(process.argv[2], "lib/lib.dom.d.ts"), "utf8");

repeat(Number(process.argv[3]), () => ts.createSourceFile("dom.ts", text, ts.ScriptTarget.Latest));
