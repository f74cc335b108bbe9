// Talking to the gateway, and keeping the page's copy of its state fresh.

/** @import { State, Status, Toolbox } from "./types.js" */

const POLL_MS = 1000;
const PATIENCE_MS = 3000;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class NoAnswer extends Error {
  constructor() {
    super("The gateway does not answer. It may be stopped or suspended.");
  }
}

/** Moves the token of the printed link out of the address bar, into storage that only this tab can read. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", "#overview");
}

/**
 * `JSON.parse`, except that a number which JavaScript would round keeps its digits on its way back.
 * @param {string} text
 */
export function parse(text) {
  if (!/\d{16}|\d[eE][+-]?\d{3}/.test(text)) return JSON.parse(text);
  const { rawJSON } = /** @type {JSON & { rawJSON: (text: string) => object }} */ (JSON);
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const exact = (_key, value, context) =>
    context && typeof value === "number" && !Number.isSafeInteger(value) && String(value) !== context.source
      ? rawJSON(context.source)
      : value;
  return JSON.parse(text, exact);
}

/**
 * @param {string} path
 * @param {RequestInit} [init]
 */
async function request(path, init) {
  const headers = {
    Authorization: `Bearer ${sessionStorage.getItem("token")}`,
    "Content-Type": "application/json",
  };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch((failure) => {
    throw failure instanceof TypeError ? new NoAnswer() : failure;
  });
  const body = parse(await response.text());
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

/**
 * One of the reports of src/console/reports.rs.
 * @param {string} name
 * @param {string} [id]
 */
export function report(name, id) {
  return request(id === undefined ? name : `${name}?${new URLSearchParams({ id })}`);
}

/**
 * One of the actions of src/console/actions.rs that change nothing.
 * @param {string} name
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
export function ask(name, body, signal) {
  return request(name, { method: "POST", body: JSON.stringify(body), signal });
}

/**
 * One of the other actions. The page shows its effect by the time that this resolves.
 * @param {string} name
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
export function act(name, body = {}, signal = undefined) {
  return ask(name, body, signal).finally(refresh);
}

/** @type {State} */
export let state;

/**
 * Whether the gateway has a problem with this file, so that what the page has of it may not be in effect.
 * @param {string} file
 */
export const isBroken = (file) => state.problems.some(({ path }) => path.endsWith(`/${file}`));

/** @type {Set<() => void | Promise<void>>} */
export const watchers = new Set();

/** @type {(failure: unknown) => void} */
let onContact = () => {};
let lastRefresh = Promise.resolve();

async function load() {
  // A suspended gateway takes the request and says nothing.
  const overdue = setTimeout(() => onContact(new NoAnswer()), PATIENCE_MS);
  /** @type {Status} */
  const status = await report("status").finally(() => clearTimeout(overdue));
  /** @type {Toolbox} */
  const toolbox = state?.toolbox.edition === status.edition ? state.toolbox : await report("tools");
  state = { ...status, toolbox };
  await Promise.all([...watchers].map((watcher) => watcher()));
}

/** Refreshes take turns, so an older state never replaces a newer one. */
export function refresh() {
  lastRefresh = lastRefresh.then(load).then(() => onContact(null), onContact);
  return lastRefresh;
}

/**
 * Follows the gateway for as long as the page is open.
 * @param {(failure: unknown) => void} listener Hears how each refresh went.
 */
export async function follow(listener) {
  onContact = listener;
  for (;;) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
