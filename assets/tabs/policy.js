// The Policy tab: the default, the rules and hooks, and what the gate would make of a sample call.

import { act, state } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h, longList, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { form } from "../lib/form.js";
import { button, control, count, empty, facts, heading, segments, tag, toggle } from "../lib/widgets.js";
import { describeConditions } from "./policy-conditions.js";
import { editPolicyEntry, newHook, newRule, verdictOf } from "./policy-editor.js";

/** @import { Entry, View } from "../lib/types.js" */

/** @param {Entry} entry */
function reachOf({ matcher, except, permission, when }) {
  const clauses = [
    matcher && matcher !== "*" ? matcher : "every tool",
    permission && `labelled ${[permission].flat().join(" or ")}`,
    except && `except ${except}`,
    when && `when ${describeConditions(when)}`,
  ];
  return clauses.filter(Boolean).join(" ");
}

/** @param {{ entry: Entry, covered: number }} row */
function entryRow({ entry, covered }) {
  const { id, enabled } = entry;
  const remove = () =>
    confirmThen(`Delete ${id}?`, "Calls are judged without it at once. Any script stays.", "Delete", () =>
      act("remove_policy_entry", { id }),
    );
  const moment = entry.event === "PreToolUse" ? "" : ` · ${entry.event}`;
  return h(
    "li",
    enabled ? "entry" : "entry off",
    tag(verdictOf(entry)),
    h(
      "div",
      "",
      control({ class: "link mono" }, () => editPolicyEntry(entry), id),
      h("span", "muted", ` ${count(covered, "tool")}${moment}`),
      h("p", "mono reach", reachOf(entry)),
      h("p", "muted", String(entry.description ?? entry.reason ?? entry.command ?? entry.url ?? "")),
    ),
    button("Delete", remove, "quiet", id),
    toggle(`${id} on`, enabled, (enabled) => act("set_policy_entry_enabled", { id, enabled })),
  );
}

/** @param {Entry} explanation */
function drawExplanation({ entries, decision, decidedBy, message, rewritten }) {
  /** @param {Entry} opinion */
  const row = ({ id, kind, decision, note }) =>
    h("li", "", h("div", "grow", h("span", "mono", id), h("p", "muted", note)), tag(decision ?? kind));
  return h(
    "div",
    { class: "result", role: "status" },
    h("p", "actions", tag(decision), h("span", "", "decided by ", h("b", "mono", decidedBy))),
    facts({ Message: message, Rewritten: rewritten && h("span", "mono", JSON.stringify(rewritten)) }),
    h("ul", "plain", entries.map(row)),
  );
}

function explainer() {
  const outcome = slot(drawExplanation);
  const fields = [
    { key: "id", label: "Tool", kind: kinds.name, example: "danger", isRequired: true },
    { key: "arguments", label: "Arguments", kind: kinds.json, example: "{}" },
  ];
  const asking = form(fields, {}, "Explain", async (call) => {
    outcome.show(null);
    outcome.show(await act("explain", { arguments: {}, ...call }));
  });
  return h(
    "aside",
    { class: "sheet padded", "aria-label": "Explain a call" },
    h("h2", "", "Explain a call"),
    h("p", "muted", "Its hooks run. The tool does not."),
    asking.element,
    outcome.element,
  );
}

/** @returns {View} */
export function policyTab() {
  const list = longList(entryRow);
  const nothing = slot(() =>
    empty("No rules or hooks", "Add a rule to ask before a risky tool, or to deny it."),
  );
  const fallback = slot((/** @type {string} */ chosen) =>
    segments("Default", ["allow", "ask", "deny"], chosen, (decision) => act("set_default", { decision })),
  );
  const words = h(
    "div",
    "grow",
    h("h2", "", "Default"),
    h("p", "muted", "For a call that no entry decides."),
  );
  const element = h(
    "div",
    "",
    heading(
      "Policy",
      "Of all the entries that match a call, the strictest wins: deny, then ask, then allow.",
      button("Add hook", () => newHook()),
      button("Add rule", () => newRule(), "primary"),
    ),
    h(
      "div",
      "with-aside",
      h(
        "div",
        "stack",
        h("section", "sheet padded actions", words, fallback.element),
        h("section", { class: "sheet", "aria-label": "Rules and hooks" }, list.element, nothing.element),
      ),
      explainer(),
    ),
  );

  function update() {
    const covers = Map.groupBy(
      state.toolbox.tools.flatMap((tool) => tool.policy),
      (id) => id,
    );
    fallback.show(state.default);
    list.show(state.policy.map((entry) => ({ entry, covered: covers.get(entry.id)?.length ?? 0 })));
    nothing.show(state.policy.length === 0 || null);
  }
  return { element, update };
}
