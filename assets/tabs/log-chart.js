// Calls, refusals and latency over the time that the loaded records span.

import { h } from "../lib/dom.js";

/** @import { Entry } from "../lib/types.js" */

const BARS = 40;
const SHORTEST_BAR_MS = 1000;

/** @param {Entry[]} records */
function measure(records) {
  const decisions = records.filter((record) => record.type === "gate");
  const runs = records.filter((record) => record.type === "tool").map((record) => Number(record.durationMs));
  return {
    calls: decisions.length,
    refusals: decisions.filter((record) => record.decision !== "allow").length,
    latency: runs.sort((a, b) => a - b)[runs.length >> 1] ?? 0,
  };
}

/**
 * `null` until there has been a call.
 * @param {Entry[]} records
 */
export function barsOf(records) {
  const calls = records.filter((record) => record.type === "gate" || record.type === "tool");
  if (calls.length === 0) return null;
  const times = calls.map((record) => Date.parse(record.ts));
  const end = Math.max(...times) + 1;
  const step = Math.max((end - Math.min(...times)) / BARS, SHORTEST_BAR_MS);
  const byAge = Map.groupBy(calls, (_, at) => Math.min(Math.floor((end - times[at]) / step), BARS - 1));
  const bars = Array.from({ length: BARS }, (_, at) => measure(byAge.get(BARS - 1 - at) ?? []));
  return { start: end - step * BARS, end, bars, total: measure(calls) };
}

/** @param {NonNullable<ReturnType<typeof barsOf>>} series */
export function drawCharts({ start, end, bars, total }) {
  const isOneDay = new Date(start).toDateString() === new Date(end).toDateString();
  const clock = new Intl.DateTimeFormat(
    "en-GB",
    isOneDay ? { timeStyle: "medium" } : { dateStyle: "medium" },
  );

  /** @type {(label: string, key: keyof typeof total, unit?: string) => HTMLElement} */
  const chart = (label, key, unit = "") => {
    const most = Math.max(...bars.map((bar) => bar[key]));
    /** @param {number} value */
    const written = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 }) + unit;
    const columns = bars.map((bar) => {
      const column = h("span", { title: written(bar[key]), class: bar[key] ? "" : "nil" });
      column.style.height = `${(100 * bar[key]) / (most || 1)}%`;
      return column;
    });
    return h(
      "figure",
      `sheet padded chart ${key}`,
      h("figcaption", "", h("span", "muted", label), h("b", "", written(total[key]))),
      h(
        "div",
        { class: "bars", role: "img", "aria-label": `${label} over time, at most ${written(most)}` },
        columns,
      ),
      h("small", "", h("span", "", clock.format(start)), h("span", "", clock.format(end))),
    );
  };
  return h(
    "div",
    "charts",
    chart("Calls", "calls"),
    chart("Refused or held", "refusals"),
    chart("Median latency", "latency", " ms"),
  );
}
