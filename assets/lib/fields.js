// The kinds of field that a form can have: how each shows a value, and reads it back.

import { parse } from "./api.js";
import { h } from "./dom.js";

/** @import { Entry } from "./types.js" */

/**
 * @typedef {object} Input
 * @property {HTMLElement} element
 * @property {HTMLElement} [extra] It goes after the element.
 * @property {() => unknown} read Gives `undefined` for nothing, and throws for nonsense.
 */

/** @typedef {(value: any) => Input} Kind */

/**
 * @typedef {object} Field
 * @property {string | string[]} key Where the value is in the entry.
 * @property {string} label
 * @property {Kind} kind
 * @property {string} [hint]
 * @property {string} [example]
 * @property {boolean} [isRequired]
 * @property {boolean} [isFixed]
 * @property {boolean} [isHalf] It shares a line with its neighbour.
 * @property {(value: any, inputOf: (key: string) => HTMLInputElement) => unknown} [onChange]
 * @property {string} [section] The folded part of the form that it is in.
 * @property {boolean} [opens] Its section starts unfolded if it has a value.
 * @property {(entry: Entry) => boolean} [when] A field that stops applying is hidden, and its key removed.
 */

/**
 * A kind that is typed. A value that would not survive the trip through its text is edited as JSON.
 * @param {"input" | "textarea"} tag
 * @param {string} look
 * @param {(value: any) => string} show
 * @param {(text: string) => unknown} read
 * @param {(value: any) => boolean} [fits]
 * @returns {Kind}
 */
function typed(tag, look, show, read, fits = () => true) {
  return (value) => {
    if (value != null && !fits(value)) return json(value);
    const element = h(tag, { class: look, spellcheck: "false", autocapitalize: "off", autocomplete: "off" });
    element.value = value == null ? "" : show(value);
    return { element, read: () => (element.value.trim() === "" ? undefined : read(element.value)) };
  };
}

/** @param {string} text */
const linesOf = (text) => text.split("\n").filter((line) => line.trim() !== "");

/** @param {unknown} value */
const isLine = (value) => typeof value !== "object" && !String(value).includes("\n");

/** @param {string} text */
function readNumber(text) {
  if (!/^\s*-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?\s*$/.test(text)) throw new Error("it must be a number");
  return parse(text);
}

/** @param {string} line */
function readPair(line) {
  const [, name, value] = /^\s*([^=:\s]+)\s*[=:] *(.*)$/.exec(line) ?? [];
  if (name === undefined) throw new Error("each line needs a name and a value");
  return [name, value];
}

/** @type {Kind} */
export const json = typed("textarea", "mono tall", (value) => JSON.stringify(value, null, 2), parse);
export const text = typed("input", "", String, (text) => text.trim());
export const name = typed("input", "mono", String, (text) => text.trim());
export const prose = typed("textarea", "", String, String);
export const line = typed("textarea", "mono", String, String);
export const code = typed("textarea", "mono tall", String, String);
export const number = typed("input", "mono", JSON.stringify, readNumber);

export const words = typed(
  "input",
  "mono",
  (value) => [value].flat().join(" "),
  (text) => text.trim().split(/[\s,]+/),
  (value) => [value].flat().every((word) => /^[^\s,]+$/.test(word)),
);

export const lines = typed(
  "textarea",
  "mono pair",
  (value) => value.join("\n"),
  linesOf,
  (value) => Array.isArray(value) && value.every((item) => isLine(item) && String(item).trim() !== ""),
);

/** @param {"=" | ": "} separator */
export function pairs(separator) {
  /** @param {Entry} table */
  const show = (table) => Object.entries(table).map((pair) => pair.join(separator));
  return typed(
    "textarea",
    "mono pair",
    (table) => show(table).join("\n"),
    (text) => Object.fromEntries(linesOf(text).map(readPair)),
    (table) => Object.values(table).every(isLine),
  );
}

/**
 * @param {[value: unknown, label: string][]} options
 * @param {unknown} [usual] A value that means the same as none, and so shows as the first option.
 * @returns {Kind}
 */
export function choice(options, usual) {
  return (value) => {
    const isKnown = value == null || value === usual || options.some(([own]) => own === value);
    const offered = isKnown ? options : [...options, [value, String(value)]];
    const element = h(
      "select",
      "",
      offered.map(([, label]) => h("option", "", label)),
    );
    element.selectedIndex = Math.max(
      offered.findIndex(([own]) => own === value),
      0,
    );
    return { element, read: () => offered[element.selectedIndex][0] };
  };
}

/**
 * A checkbox, which says nothing while it is as `usual`.
 * @returns {Kind}
 */
export function check(usual = false) {
  return (value) => {
    const element = h("input", { type: "checkbox", checked: value ?? usual });
    return { element, read: () => (element.checked === usual ? undefined : element.checked) };
  };
}

const MOST_SUGGESTED = 20;
let lastList = 0;

/**
 * A name, with those of `known` suggested that hold what is typed after its last `|`.
 * @param {() => string[]} known
 * @returns {Kind}
 */
export function suggesting(known) {
  return (value) => {
    const { element, read } = name(value);
    const extra = h("datalist", { id: `suggestions-${++lastList}` });
    function suggest() {
      const typed = String(read() ?? "");
      const start = typed.slice(0, typed.lastIndexOf("|") + 1);
      const found = known().filter((one) => one.includes(typed.slice(start.length)));
      extra.replaceChildren(
        ...found.slice(0, MOST_SUGGESTED).map((one) => h("option", { value: start + one })),
      );
    }
    element.setAttribute("list", extra.id);
    for (const event of ["focus", "input"]) element.addEventListener(event, suggest);
    return { element, extra, read };
  };
}
