// Asks the server's public routes. The token is kept for this tab only, and is never put in a URL.

export const token = {
  get: () => sessionStorage.getItem("provgate-token"),
  set: (secret) => sessionStorage.setItem("provgate-token", secret),
  forget: () => sessionStorage.removeItem("provgate-token"),
};

export class ApiError extends Error {
  constructor(status, { message, hint }) {
    super(message);
    Object.assign(this, { status, hint });
  }
}

/** A tag for template strings, which makes each value one segment of a path. */
export function path(texts, ...values) {
  return String.raw(texts, ...values.map((value) => encodeURIComponent(value).replaceAll("%3A", ":")));
}

/** `?name=value&...` for the members that are set, or nothing. */
export function query(members) {
  const text = String(new URLSearchParams(Object.entries(members).filter(([, value]) => value != null)));
  return text && `?${text.replaceAll("%3A", ":")}`;
}

/** GETs a route under /v1/gate. The URL is relative, so that a proxy may serve all of it under a prefix. */
export async function get(route, members = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let reply;
  try {
    reply = await fetch(`v1/gate${route}${query(members)}`, { headers, cache: "no-store" });
  } catch {
    throw new ApiError(0, { message: "The server does not answer.", hint: "check that provgate serve is running" });
  }
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new ApiError(reply.status, body?.error ?? { message: `The reply (${reply.status}) is not provgate's.` });
}
