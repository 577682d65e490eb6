// Talking to the server. Every address is relative, which is what makes a path prefix work.
import { useEffect, useState } from "preact/hooks";
import type { Calls } from "./messages";
import { place, refreshCount } from "./place";
import { askForToken, credentials, session, wantsToken } from "./session";

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function asApiError(thrown: unknown): ApiError {
  if (thrown instanceof ApiError) return thrown;
  return new ApiError("unknown", thrown instanceof Error ? thrown.message : String(thrown));
}

/** A GET, or with a body a POST, as the current tenant. */
export async function request<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
  const { tenant } = place();
  if (/[^\x20-\x7e]/.test(tenant))
    throw new ApiError(
      "invalid_argument",
      "a tenant ID holds only ASCII letters, digits and signs",
    );
  const { token } = session;
  const headers = credentials(token);
  if (tenant) headers["X-Scope-OrgID"] = tenant;
  if (body) headers["Content-Type"] = "application/json";
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...options, headers, signal }).catch(() => {
    throw new ApiError("unreachable", "the server cannot be reached");
  });
  if (wantsToken(response)) askForToken(token);
  const reply: unknown = await response.json().catch(() => undefined);
  if (response.ok && reply) return reply as T;
  const { code, message } = (reply ?? {}) as { code?: string; message?: string };
  throw new ApiError(
    code ?? (response.status === 404 ? "not_found" : "unreachable"),
    message ?? `the reply, with status ${response.status}, is not Flarestack's`,
  );
}

const SERVICES: Partial<Record<keyof Calls, string>> = {
  FindRegressions: "Regression",
  ListFindings: "Regression",
  ListReleases: "Regression",
  GetCost: "Insight",
  FindLeaks: "Insight",
};

const pathOf = (method: keyof Calls) =>
  `flarestack.v1.${SERVICES[method] ?? "Query"}Service/${method}`;

export function call<M extends keyof Calls>(method: M, body: Calls[M][0], signal?: AbortSignal) {
  return request<Calls[M][1]>(pathOf(method), body, signal);
}

export interface Query<T> {
  /** While `loading`, this answers an earlier request. */
  data?: T;
  error?: ApiError;
  loading: boolean;
}

/** Follows a request as it changes. A null path asks nothing. A superseded reply is dropped. */
export function useRequest<T>(path: string | null, body?: object): Query<T> {
  const key = path && JSON.stringify([path, body, place().tenant, refreshCount()]);
  const [settled, settle] = useState<{ key?: string; data?: T; error?: ApiError }>({});
  useEffect(() => {
    if (!path || !key) return undefined;
    const abort = new AbortController();
    request<T>(path, body, abort.signal).then(
      (data) => abort.signal.aborted || settle({ key, data }),
      (thrown) => abort.signal.aborted || settle({ key, error: asApiError(thrown) }),
    );
    return () => abort.abort();
  }, [key]);
  if (!key) return { loading: false };
  const loading = settled.key !== key;
  return { data: settled.data, error: loading ? undefined : settled.error, loading };
}

export function useCall<M extends keyof Calls>(method: M, body: Calls[M][0] | null) {
  return useRequest<Calls[M][1]>(body && pathOf(method), body ?? undefined);
}
