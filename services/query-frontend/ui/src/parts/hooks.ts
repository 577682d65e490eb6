import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError } from "../lib/api";

/** The inner size of an element, as it changes. */
export function useSize(ref: RefObject<HTMLElement>) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return undefined;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return size;
}

/** `value`, once it has held still. */
export function useSettled<T extends string>(value: T, delayMs = 200): T {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), delayMs);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** Text that is being edited. It starts over when `value` changes. */
export function useDraft(value: string): [string, (text: string) => void] {
  const [draft, setDraft] = useState<string>();
  const began = useRef(value);
  if (began.current !== value) {
    began.current = value;
    setDraft(undefined);
    return [value, setDraft];
  }
  return [draft ?? value, setDraft];
}

/** For what a button does: whether it is under way, and how it failed. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  const run = (action: () => Promise<unknown>) => {
    setState({ busy: true });
    action().then(
      () => setState({ busy: false }),
      (thrown) => setState({ busy: false, error: asApiError(thrown) }),
    );
  };
  return { ...state, run, dismiss: () => setState({ busy: false }) };
}
