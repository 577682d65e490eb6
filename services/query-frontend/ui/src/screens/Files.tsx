import { useRef, useState } from "preact/hooks";
import { call, useCall } from "../lib/api";
import { formatInt, sentence, shorten } from "../lib/format";
import { linkTo, refresh } from "../lib/place";
import { isUtc } from "../lib/selection";
import { formatSpan, formatTime, toMs } from "../lib/time";
import { Answer } from "../parts/Answer";
import { useAction } from "../parts/hooks";

export function Files({ onFiles }: { onFiles: (files: File[]) => void }) {
  const query = useCall("ListFiles", {});
  const chooser = useRef<HTMLInputElement>(null);
  const [ticked, setTicked] = useState<string[]>([]);
  const { error, run } = useAction();
  const tick = (id: string, on: boolean) =>
    setTicked([...ticked.filter((other) => other !== id), ...(on ? [id] : [])].slice(-2));
  const remove = (id: string, name: string) => {
    if (!confirm(`Delete ${name}? Links to it will stop working.`)) return;
    tick(id, false);
    run(() => call("DeleteFile", { id }).then(refresh));
  };
  const [before, after] = ticked;
  return (
    <div class="narrow column">
      <h1>Files</h1>
      <div class="notice dropzone">
        <strong>Drop a profile anywhere, or two to compare them</strong>
        <p>
          pprof, JFR, folded stacks, speedscope, perf script, .cpuprofile or OTLP. A file is kept
          for a week, apart from your services, so that you can share its link.
        </p>
        <button type="button" class="primary" onClick={() => chooser.current?.click()}>
          Choose files
        </button>
        <input
          type="file"
          hidden
          multiple
          ref={chooser}
          onChange={({ currentTarget }) => {
            onFiles([...(currentTarget.files ?? [])]);
            currentTarget.value = "";
          }}
        />
      </div>
      {error && (
        <p class="wrong" role="alert">
          {sentence(error.message)}
        </p>
      )}
      <Answer query={query}>
        {({ files = [] }) =>
          files.length > 0 && (
            <div class="column">
              <section class="card flush wide-table">
                <table class="data roomy" aria-label="Files">
                  <thead>
                    <tr>
                      <th>File</th>
                      <th>Format</th>
                      <th class="number">Size</th>
                      <th class="number">Uploaded</th>
                      <th class="number">Expires in</th>
                      <th />
                    </tr>
                  </thead>
                  <tbody>
                    {files.map(({ id = "", name = id, format, bytes, uploadedNs, expiresNs }) => (
                      <tr key={id}>
                        <th scope="row">
                          <div class="row nowrap">
                            <input
                              type="checkbox"
                              aria-label={`Compare ${name}`}
                              checked={ticked.includes(id)}
                              onChange={(event) => tick(id, event.currentTarget.checked)}
                            />
                            <a href={linkTo("explore", { file: id })}>{shorten(name, 48)}</a>
                          </div>
                        </th>
                        <td>{format}</td>
                        <td class="number">{formatInt(bytes, "bytes")}</td>
                        <td class="number">{formatTime(toMs(uploadedNs), isUtc()).slice(0, 16)}</td>
                        <td class="number">
                          {formatSpan(Math.max(toMs(expiresNs) - Date.now(), 0))}
                        </td>
                        <td class="number">
                          <button type="button" onClick={() => remove(id, name)}>
                            Delete
                          </button>
                        </td>
                      </tr>
                    ))}
                  </tbody>
                </table>
              </section>
              <p class="row muted">
                {after ? (
                  <a
                    class="button primary"
                    href={linkTo("compare", { base_file: before, file: after })}
                  >
                    Compare the two
                  </a>
                ) : (
                  "To compare two, tick the earlier one and then the later."
                )}
              </p>
            </div>
          )
        }
      </Answer>
    </div>
  );
}
