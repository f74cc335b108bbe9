// The Log tab: the last records of the audit log, newest first.

import { act, report, state } from "../lib/api.js";
import { h, longList, slot } from "../lib/dom.js";
import {
  button,
  count,
  dateAndTime,
  empty,
  heading,
  moment,
  searchFor,
  tag,
  toast,
  toggle,
} from "../lib/widgets.js";
import { barsOf, drawCharts } from "./log-chart.js";

/** @import { Entry, View } from "../lib/types.js" */

/** @param {Entry} record */
export const isRefusal = (record) =>
  (record.type === "gate" && record.decision !== "allow") || Boolean(record.refused);

/** @type {Record<string, (record: Entry) => boolean>} */
const FILTERS = {
  Everything: () => true,
  Decisions: (record) => record.type === "gate",
  Refusals: isRefusal,
  Runs: (record) => record.type === "tool",
  Failures: (record) => record.type === "tool" && !record.ok,
  Approvals: (record) => record.type === "approval",
  Servers: (record) => record.type === "mcp",
  Changes: (record) => record.type === "config" || record.type === "reload",
};

/**
 * The words that a person may search an outcome by.
 * @type {Map<string, string>}
 */
const SYNONYMS = new Map([
  ["allow", "allowed"],
  ["ask", "asked held"],
  ["deny", "denied refused refusal blocked"],
  ["denied", "refused refusal"],
]);

/** What has a column of its own, or means nothing to a reader. */
const APART = new Set(
  "ts type seq prev hash call caller tool upstream id decision outcome event ok".split(" "),
);

/** @param {Entry} record */
function lineOf(record) {
  const details = Object.entries(record).filter(([key, value]) => !APART.has(key) && value !== null);
  return {
    time: String(record.ts),
    type: String(record.type),
    subject: String(record.tool ?? record.upstream ?? record.id ?? ""),
    outcome: String(record.decision ?? record.outcome ?? record.event ?? ""),
    details: details.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
    caller: [record.caller?.client ?? record.caller?.front, record.caller?.subject].filter(Boolean).join(" "),
    project: record.caller?.project,
    seq: record.seq,
  };
}

/** @param {ReturnType<typeof lineOf>} line */
function recordRow({ time, type, subject, outcome, details, caller, project }) {
  const shown = details.map(([key, value]) =>
    key === "durationMs"
      ? h("span", "", `${Number(value).toFixed(1)} ms`)
      : h("span", "", h("span", "muted", `${key} `), value),
  );
  return h(
    "li",
    "record",
    moment(time),
    h("span", "muted type", type),
    h("span", "outcome", outcome && tag(outcome)),
    h("span", "mono subject", subject),
    h("span", "details", shown),
    h("span", { class: "muted caller", title: project }, caller),
  );
}

/** @param {{ enabled: boolean, withArguments: boolean }} log */
function switches({ enabled, withArguments }) {
  /** @type {(label: string, key: string, isOn: boolean) => HTMLElement} */
  const labelled = (label, key, isOn) =>
    h(
      "label",
      "check",
      toggle(label, isOn, (value) => act("set_log", { [key]: value })),
      label,
    );
  return h(
    "div",
    "actions wide",
    labelled("Record", "enabled", enabled),
    labelled("With arguments", "arguments", withArguments),
  );
}

async function verify() {
  const { records, faults } = await act("verify_log");
  const isSound = faults.length === 0;
  toast(isSound ? `The log verifies: ${count(records, "record")}.` : faults.slice(0, 3).join("\n"), !isSound);
}

/** @returns {View} */
export function logTab() {
  const search = h("input", { type: "search", "aria-label": "Search the log", oninput: () => show(true) });
  const options = Object.keys(FILTERS).map((name) => h("option", "", name));
  const filter = h("select", { "aria-label": "Show", onchange: () => show(true) }, options);
  const [controls, charts, list] = [slot(switches), slot(drawCharts), longList(recordRow)];
  const nothing = slot((/** @type {[string, string]} */ [title, advice]) => empty(title, advice));
  /** @type {{ record: Entry, line: ReturnType<typeof lineOf>, words: string }[]} */
  let records = [];
  let read = "";

  /** @returns {[string, string]} */
  function whyEmpty() {
    if (records.length > 0) return ["No record matches", "Try fewer words, or show everything."];
    if (state.log.enabled) return ["Nothing is recorded yet", "Calls appear here as they are made."];
    return ["The log is off", "Switch on “Record” to keep every decision, run and change."];
  }

  function show(fromStart = false) {
    const [matches, isWanted] = [searchFor(search.value), FILTERS[filter.value]];
    const lines = records
      .filter(({ record, words }) => isWanted(record) && matches(words))
      .map(({ line }) => line);
    list.show(lines, { fromStart });
    nothing.show(lines.length === 0 ? whyEmpty() : null);
  }

  search.placeholder = "Search the last 1,000 records";
  const element = h(
    "div",
    "",
    heading(
      "Log",
      "Every decision, run and change, chained by hashes.",
      controls.element,
      button("Verify", verify),
    ),
    h(
      "div",
      "stack",
      charts.element,
      h(
        "section",
        { class: "sheet", "aria-label": "Records" },
        h("div", "sticky toolbar", search, filter),
        list.element,
        nothing.element,
      ),
    ),
  );

  return {
    element,
    async update({ log }) {
      controls.show({ enabled: log.enabled, withArguments: log.arguments });
      if (JSON.stringify(log) === read) return;
      /** @type {Entry[]} */
      const latest = await report("log");
      read = JSON.stringify(log);
      records = latest.toReversed().map((record) => {
        const line = lineOf(record);
        const { time, type, subject, outcome, caller, project, details } = line;
        const words = [
          dateAndTime(time),
          time,
          type,
          subject,
          outcome,
          SYNONYMS.get(outcome),
          caller,
          project,
          ...details.flat(),
        ];
        return { record, line, words: words.join(" ").toLowerCase() };
      });
      charts.show(barsOf(latest));
      show();
    },
  };
}
