// The small pieces that every tab is made of.

import { NoAnswer } from "./api.js";
import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @param {unknown} failure */
export function causeOf(failure) {
  const cause = failure instanceof Error ? failure.message : String(failure);
  return cause.charAt(0).toUpperCase() + cause.slice(1);
}

/**
 * Calls `clear` once the gateway answers again, if its silence was the failure.
 * @param {unknown} failure
 * @param {() => void} clear
 */
export function untilContact(failure, clear) {
  if (failure instanceof NoAnswer) addEventListener("contact", clear, { once: true });
}

/**
 * Says something in passing. An error stays until it is dismissed, or the person does something else.
 * @param {string} text
 */
export function toast(text, isError = false) {
  document.querySelector(".toast")?.remove();
  /** @type {HTMLElement} */
  const note = h(
    "div",
    { class: isError ? "toast bad" : "toast", role: isError ? "alert" : "status" },
    h("span", "", text),
    button("Dismiss", () => note.remove(), "quiet"),
  );
  // Whatever is outside an open dialog is inert.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(note);
  if (!isError) setTimeout(() => note.remove(), 6000);
  return note;
}

/**
 * A button that is busy until its work is done, and reports a failure.
 * @param {Record<string, unknown>} attributes
 * @param {() => unknown} work
 * @param {Child[]} children
 */
export function control(attributes, work, ...children) {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", async (event) => {
    // The second half of a double click would hit whatever has moved under the pointer, such as the next approval.
    if (element.ariaBusy || (event.detail > 1 && element.matches(".button"))) return;
    element.ariaBusy = "true";
    document.querySelector(".toast.bad")?.remove();
    try {
      await work();
    } catch (failure) {
      const note = toast(causeOf(failure), true);
      untilContact(failure, () => note.remove());
    }
    element.ariaBusy = null;
  });
  return element;
}

/**
 * @param {string} text
 * @param {() => unknown} work
 * @param {string} [look] `primary`, `danger` or `quiet`.
 * @param {string} [subject] Tells it from its like for a screen reader.
 */
export function button(text, work, look = "", subject = "") {
  return control(
    { class: `button ${look}`, "aria-label": subject ? `${text} ${subject}` : null },
    work,
    text,
  );
}

/**
 * A switch. It moves when the gateway says so, not when it is clicked.
 * @param {string} label
 * @param {boolean | "mixed"} isOn
 * @param {(isOn: boolean) => unknown} set
 */
export function toggle(label, isOn, set, look = "") {
  const role = isOn === "mixed" ? "checkbox" : "switch";
  const attributes = { class: `switch ${look}`, role, "aria-checked": isOn, "aria-label": label };
  return control(attributes, () => set(isOn !== true));
}

/**
 * A choice of one among few.
 * @param {string} label
 * @param {string[]} options
 * @param {string | undefined} chosen
 * @param {(option: string) => unknown} choose
 */
export function segments(label, options, chosen, choose) {
  /** @param {string} option */
  const segment = (option) =>
    control({ class: option, "aria-pressed": option === chosen }, () => choose(option), option);
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(segment));
}

/** @type {Record<string, string>} */
const TONES = {
  allow: "good",
  ok: "good",
  on: "good",
  approved: "good",
  ask: "warn",
  held: "warn",
  changed: "warn",
  deny: "bad",
  denied: "bad",
  failed: "bad",
  down: "bad",
  refused: "bad",
  connect_failed: "bad",
};

/**
 * A word that classifies, coloured by what it means.
 * @param {string} word
 * @param {string} [title]
 */
export function tag(word, title) {
  return h("span", { class: `tag ${Object.hasOwn(TONES, word) ? TONES[word] : ""}`, title }, word);
}

/** @param {string} text */
export const warning = (text) => h("p", "banner warn", causeOf(text));

/**
 * What is there for those who look for it.
 * @param {string} title
 * @param {string} text
 */
export function folded(title, text) {
  return h("details", "", h("summary", "", title), h("pre", { tabindex: 0 }, text));
}

/**
 * What stands in for a list that has nothing in it.
 * @param {string} title
 * @param {string} advice
 * @param {Child[]} actions
 */
export function empty(title, advice, ...actions) {
  return h("div", "empty", h("h2", "", title), h("p", "", advice), h("div", "actions", ...actions));
}

/**
 * The top of a tab.
 * @param {string} title
 * @param {string} purpose
 * @param {Child[]} actions
 */
export function heading(title, purpose, ...actions) {
  const words = h("div", "", h("h1", "", title), h("p", "muted", purpose));
  return h("header", "heading", words, h("div", "actions", ...actions));
}

/**
 * Labelled values, without those that are absent.
 * @param {Record<string, import("./dom.js").Leaf>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    given.flatMap(([label, value]) => [h("dt", "", label), h("dd", "", value)]),
  );
}

/**
 * `1 tool`, `1,200 tools`
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * `45 seconds`, `12 minutes`, `3 hours`
 * @param {number} seconds
 */
export function duration(seconds) {
  if (seconds >= 7200 || seconds === 3600) return count(Math.round(seconds / 3600), "hour");
  if (seconds >= 120 || seconds === 60) return count(Math.floor(seconds / 60), "minute");
  return count(Math.max(Math.floor(seconds), 0), "second");
}

const DATE_AND_TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** @param {string | number} time A date, or milliseconds since 1970. */
export function dateAndTime(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? "" : DATE_AND_TIME.format(date);
}

/** @param {string | number} time */
export const moment = (time) => h("time", "muted", dateAndTime(time));

/**
 * The test that a text in lower case has every word of `query`.
 * @param {string} query
 */
export function searchFor(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {string} */ text) => words.every((word) => text.includes(word));
}
