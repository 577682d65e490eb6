// node bundle.js OUTPUT.c: bundles the UI, and writes it as the table that assets.h declares.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const [output] = process.argv.slice(2);
if (!output) throw new Error("usage: node bundle.js OUTPUT.c");
const source = fileURLToPath(new URL("src/", import.meta.url));

const TYPES = new Map([
  [".html", "text/html; charset=utf-8"],
  [".js", "text/javascript; charset=utf-8"],
  [".css", "text/css; charset=utf-8"],
  [".svg", "image/svg+xml"],
]);

/** @param {Uint8Array} data */
const digest = (data) => createHash("sha256").update(data).digest("hex").slice(0, 16);

/** @param {Uint8Array} data */
const literal = (data) =>
  `{(const uint8_t[]){${data.join(",").replace(/(?:\d+,){24}/g, "$&\n")}}, ${data.length}}`;

/** @param {string} path @param {string} extension @param {Uint8Array} data @param {boolean} named */
function row(path, extension, data, named) {
  const gzipped = gzipSync(data, { level: 9 });
  return `{"${path}", "${TYPES.get(extension)}", ${named},\n${literal(data)},\n${literal(gzipped)}},`;
}

/** The licences of these ask that their notices go with every copy. */
const notices = ["preact", "uplot"].map((name) => {
  const text = readFileSync(new URL(`node_modules/${name}/LICENSE`, import.meta.url), "utf8");
  return `/*! ${name}\n${text}*/`;
});

const { outputFiles } = buildSync({
  entryPoints: [`${source}main.tsx`],
  outdir: "ui",
  write: false,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  footer: { js: notices.join("\n") },
});

let page = readFileSync(`${source}index.html`, "utf8");
const rows = outputFiles.map(({ path, contents }) => {
  const extension = extname(path);
  const name = `ui/${digest(contents)}${extension}`;
  page = page.replace(`ui/main${extension}`, name);
  return row(`/${name}`, extension, contents, true);
});
rows.push(row("/ui/icon.svg", ".svg", readFileSync(`${source}icon.svg`), false));
rows.push(row("/", ".html", Buffer.from(page), false));

writeFileSync(
  output,
  `/* Made by services/query-frontend/ui/bundle.js. */
#include "services/query-frontend/ui/assets.h"

const struct ui_asset ui_assets[] = {
${rows.join("\n")}
};
const size_t ui_asset_count = ${rows.length};
`,
);
