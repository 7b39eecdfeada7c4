// Calls to the ResourceManager, under the name that the visitor has given.

const userKey = 'clew.user';

/** Whether this is `clew observe`, which has no logs, proxy, preemption ledger or versions of the configuration. */
export const observing = 'observing' in document.documentElement.dataset;

/** @param {string} name empty to be anonymous */
export function claimName(name) {
  localStorage.setItem(userKey, name);
}

/** @returns {string} */
export function claimedName() {
  return localStorage.getItem(userKey) ?? '';
}

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

/** @param {Query} query @returns {string} the query with its "?", without the empty values */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const text = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return text && `?${text}`;
}

/** @param {string} path @param {Query} query @returns {string} */
export function address(path, query = {}) {
  return path + queryString({'user.name': claimedName(), 'signed-in': claimedName() && 1, ...query});
}

/** A refusal by the ResourceManager. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} thrown @returns {Error} */
export const asError = thrown => (thrown instanceof Error ? thrown : new Error(String(thrown)));

/** @param {Error} error @returns {boolean} whether the next try may well succeed */
export const isOutage = error => (error instanceof Refusal ? error.status === 503 : error.name === 'TimeoutError' || /fetch|network|load failed/i.test(error.message));

/** @param {number} withinMs @returns {Promise<'active' | 'standby' | 'silent'>} a standby knows the active one */
export async function probe(withinMs) {
  try {
    const response = await fetch(address('/clew/v1/cluster'), {method: 'HEAD', redirect: 'manual', signal: AbortSignal.timeout(withinMs)});
    if (response.type === 'opaqueredirect') return 'standby';
    return response.status === 503 ? 'silent' : 'active';
  } catch {
    return 'silent';
  }
}

/** @param {string} path @param {Query} query @param {RequestInit} options @returns {Promise<Response>} */
export async function call(path, query = {}, options = {}) {
  const response = await fetch(address(path, query), {signal: AbortSignal.timeout(30000), ...options});
  if (response.ok) return response;
  const text = await response.text();
  const isJSON = response.headers.get('Content-Type')?.includes('json');
  throw new Refusal(response.status, isJSON ? JSON.parse(text).RemoteException.message : text);
}

/** @param {string} path below /clew/v1 @param {Query} query @returns {Promise<any>} */
export async function get(path, query = {}) {
  return (await call(`/clew/v1${path}`, query)).json();
}

/** @param {string} path below /clew/v1 @param {unknown} body @returns {Promise<any>} */
export async function post(path, body = {}) {
  const options = {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(body)};
  return (await call(`/clew/v1${path}`, {}, options)).json();
}

/** A template tag that escapes each value as one part of a path. @param {TemplateStringsArray} texts @param {...string} values */
export function path(texts, ...values) {
  return String.raw(texts, ...values.map(value => encodeURIComponent(value).replaceAll('%3A', ':')));
}
