// Files into and out of the browser.
import { ApiError, call } from "./api";
import { formatValue } from "./format";
import type { ExportRequest } from "./messages";
import { server } from "./settings";

export function save(name: string, content: BlobPart) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  anchor.download = name;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

export async function saveExport(request: ExportRequest) {
  const { data = "", fileName = "profile", summary } = await call("Export", request);
  if (summary?.noMatch) throw new ApiError("not_found", summary.noMatch.message ?? "it is empty");
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  save(fileName, bytes);
}

/** Each row is a name and numbers. A spreadsheet must not take the name for a formula. */
export function toCsv(header: string[], rows: [string, ...(string | number)[]][]): string {
  const cell = (name: string) => `"${name.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const lines = rows.map(([name, ...numbers]) => [cell(name), ...numbers].join(","));
  return `${[header.join(","), ...lines].join("\r\n")}\r\n`;
}

function toBase64(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,?/, ""));
    reader.onerror = () => reject(new Error("it cannot be read; is it a folder?"));
    reader.readAsDataURL(file);
  });
}

/** Gives the file's ID. */
export async function upload(file: File): Promise<string> {
  // As base64 it grows by a third.
  const limit = server.uploadBytes * 0.75;
  if (file.size > limit) {
    const [size, most] = [file.size, limit].map((bytes) => formatValue(bytes, "bytes"));
    const advice = "gzip it, or raise --max-upload-size";
    throw new ApiError("too_large", `it has ${size}, and a browser may send ${most}: ${advice}`);
  }
  const name = [...file.name].slice(-63).join("");
  const reply = await call("UploadFile", { name, data: await toBase64(file) });
  return reply.file?.id ?? "";
}

/** Also works over plain HTTP, where browsers withhold navigator.clipboard. */
export async function copyText(text: string) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("the browser refused to copy");
}
