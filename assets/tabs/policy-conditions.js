// A rule's `when`, as words and as a field with a row for each condition.

import { parse } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { button } from "../lib/widgets.js";

/** @import { Entry } from "../lib/types.js" */
/** @typedef {{ pointer: string, test: string, value: unknown }} Condition */

/** @type {Record<string, string>} */
const WORDS = {
  equals: "equals",
  oneOf: "is one of",
  matches: "matches",
  under: "is under",
  "not equals": "does not equal",
  "not oneOf": "is none of",
  "not matches": "does not match",
  "not under": "is not under",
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
 * Values to compare with are JSON, or else plain text. A pattern or a path is always plain text.
 * @param {string} test
 * @param {string} text
 */
function readValue(test, text) {
  if (/matches|under/.test(test)) return text;
  try {
    return parse(text);
  } catch {
    return test.endsWith("oneOf") ? text.split(",").map((item) => item.trim()) : text;
  }
}

/** @param {Condition} condition */
function showValue({ test, value }) {
  return typeof value === "string" && readValue(test, value) === value ? value : JSON.stringify(value);
}

/** @param {Entry} when */
export function describeConditions(when) {
  /** @param {Condition} condition */
  const describe = (condition) =>
    `${condition.pointer} ${WORDS[condition.test] ?? condition.test} ${showValue(condition)}`;
  return conditionsOf(when).map(describe).join(" and ");
}

/** @param {Condition} condition */
function rowOf(condition) {
  const pointer = kinds.name(condition.pointer);
  const test = kinds.choice(Object.entries(WORDS))(condition.test);
  const value = h("input", { class: "mono", "aria-label": "Value", value: showValue(condition) });
  Object.assign(pointer.element, { ariaLabel: "Argument", placeholder: "/path" });
  test.element.ariaLabel = "Test";
  const remove = button("Remove", () => element.remove(), "quiet", "condition");
  /** @type {HTMLElement} */
  const element = h("div", "condition", pointer.element, test.element, value, remove);

  function read() {
    const chosen = String(test.read());
    const written = { [chosen.replace("not ", "")]: readValue(chosen, value.value) };
    return [pointer.read() ?? "", chosen.startsWith("not ") ? { not: written } : written];
  }
  return { element, read };
}

/** @type {kinds.Kind} */
export function conditions(when) {
  const given = conditionsOf(when ?? {});
  const fits = given.every((one) => Object.hasOwn(WORDS, one.test) && !showValue(one).includes("\n"));
  if (!fits) return kinds.json(when);

  const rows = given.map(rowOf);
  const adder = button("Add condition", () => {
    const row = rowOf({ pointer: "", test: "equals", value: "" });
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
}
