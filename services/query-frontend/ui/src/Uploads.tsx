// Files can be dropped on any screen.
import { useEffect, useState } from "preact/hooks";
import { asApiError } from "./lib/api";
import { linkTo, refresh, visit } from "./lib/place";
import { upload } from "./lib/transfer";
import { useAction } from "./parts/hooks";

/** One file opens, two are compared with the older first, and more are listed. */
async function open(files: File[]) {
  const ids = [];
  for (const file of files.sort((a, b) => a.lastModified - b.lastModified))
    ids.push(
      await upload(file).catch((thrown) => {
        throw new Error(`${file.name} was not opened: ${asApiError(thrown).message}`);
      }),
    );
  if (ids.length === 1) visit(linkTo("explore", { file: ids[0] }));
  if (ids.length === 2) visit(linkTo("compare", { base_file: ids[0], file: ids[1] }));
  if (ids.length > 2) visit(linkTo("files"));
}

export function useUploads() {
  const { busy, error, run, dismiss } = useAction();
  const [dragging, setDragging] = useState(false);
  const send = (files: File[]) => run(() => open(files).finally(refresh));
  useEffect(() => {
    const follow = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover" || Boolean(event.relatedTarget));
      if (event.type === "drop") send([...event.dataTransfer.files]);
    };
    const events = ["dragover", "dragleave", "drop"] as const;
    for (const name of events) addEventListener(name, follow);
    return () => {
      for (const name of events) removeEventListener(name, follow);
    };
  }, []);
  const overlay = (
    <>
      {dragging && <div class="drop-overlay">Drop a profile to open it, or two to compare</div>}
      {busy && <output class="toast">Uploading…</output>}
      {error && (
        <div class="toast row nowrap" role="alert">
          <span class="wrong">{error.message}</span>
          <button type="button" onClick={dismiss}>
            Dismiss
          </button>
        </div>
      )}
    </>
  );
  return { send, overlay };
}
