// A rule's `when`, as words and as a field with a row for each condition.

import { parse } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { button } from "../lib/widgets.js";

/** @import { Entry } from "../lib/types.js" */
/** @typedef {{ pointer: string, test: string, value: unknown }} Condition */
/** @typedef {() => Record<string, string[]>} Types The types that the selected tools give each argument, by its pointer. */

/** @type {Record<string, string>} */
const WORDS = {
  equals: "equals",
  oneOf: "is one of",
  matches: "matches",
  under: "is under",
  glob: "is like",
  "not equals": "does not equal",
  "not oneOf": "is none of",
  "not matches": "does not match",
  "not under": "is not under",
  "not glob": "is not like",
};

/**
 * @param {Entry} when
 * @returns {Condition[]}
 */
function conditionsOf(when) {
  return Object.entries(when).map(([pointer, written]) => {
    const [[name, value] = ["", ""]] = Object.entries(written?.not ?? written ?? {});
    return { pointer, test: written?.not ? `not ${name}` : name, value };
  });
}

/**
 * Values are quoted, so that a stray space and the type of a number can be seen.
 * @param {Entry} when
 */
export function describeConditions(when) {
  /** @param {Condition} condition */
  const describe = ({ pointer, test, value }) => `${pointer} ${WORDS[test] ?? test} ${JSON.stringify(value)}`;
  return conditionsOf(when).map(describe).join(" and ");
}

/** @param {string} text */
function jsonOrText(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/**
 * What is compared with a string is a string, however it looks. Anything else is JSON if it can be.
 * @param {string} test
 * @param {string} text
 * @param {boolean} isString
 */
function readValue(test, text, isString) {
  const json = jsonOrText(text);
  /** @param {unknown} value */
  const typed = (value) => (isString && typeof value !== "string" ? JSON.stringify(value) : value);
  /** @param {string} item */
  const readOne = (item) => (isString && !item.startsWith('"') ? item : jsonOrText(item));
  if (test.endsWith("matches")) return text;
  if (test.endsWith("equals")) return readOne(text);
  if (test.endsWith("oneOf")) {
    return Array.isArray(json) ? json.map(typed) : text.split(",").map((item) => readOne(item.trim()));
  }
  const paths = text.split("\n").filter(Boolean);
  return paths.length === 1 ? paths[0] : paths;
}

/** @param {Condition} condition */
function showValue({ test, value }) {
  if (/under|glob/.test(test)) return [value].flat().join("\n");
  return typeof value === "string" && readValue(test, value, false) === value ? value : JSON.stringify(value);
}

/**
 * @param {Condition} condition
 * @param {Types} types
 */
function rowOf(condition, types) {
  const known = () => ["@paths", "@destinations", "*", ...Object.keys(types())];
  const pointer = kinds.suggesting(known)(condition.pointer);
  const test = kinds.choice(Object.entries(WORDS))(condition.test);
  const value = h(
    "textarea",
    { class: "mono", rows: 1, spellcheck: "false", "aria-label": "Value" },
    showValue(condition),
  );
  Object.assign(pointer.element, { ariaLabel: "Argument", placeholder: "/path" });
  test.element.ariaLabel = "Test";
  const remove = () => {
    element.dispatchEvent(new Event("input", { bubbles: true }));
    element.remove();
  };
  /** @type {HTMLElement} */
  const element = h(
    "div",
    "condition",
    pointer.element,
    test.element,
    value,
    button("Remove", remove, "quiet", "condition"),
    pointer.extra,
  );

  function read() {
    const [at, chosen] = [String(pointer.read() ?? ""), String(test.read())];
    const isString = /^[@*]/.test(at) || String(types()[at]) === "string";
    const isAsGiven =
      at && at === condition.pointer && chosen === condition.test && value.value === value.defaultValue;
    const written = {
      [chosen.replace("not ", "")]: isAsGiven ? condition.value : readValue(chosen, value.value, isString),
    };
    return [at, chosen.startsWith("not ") ? { not: written } : written];
  }
  return { element, read };
}

/**
 * @param {Types} types
 * @returns {kinds.Kind}
 */
export function conditions(types) {
  return (when) => {
    const given = conditionsOf(when ?? {});
    if (!given.every((one) => Object.hasOwn(WORDS, one.test))) return kinds.json(when);

    const rows = given.map((condition) => rowOf(condition, types));
    const adder = button("Add condition", () => {
      const row = rowOf({ pointer: "", test: "equals", value: "" }, types);
      rows.push(row);
      adder.before(row.element);
      row.element.querySelector("input")?.focus();
    });
    const element = h(
      "div",
      { class: "conditions", role: "group" },
      rows.map((row) => row.element),
      adder,
    );

    function read() {
      const written = rows.filter((row) => element.contains(row.element)).map((row) => row.read());
      const table = Object.fromEntries(written);
      if (Object.keys(table).length < written.length)
        throw new Error("an argument can have only one condition");
      return written.length === 0 ? undefined : table;
    }
    return { element, read };
  };
}
