// The Policy tab: the default, the rules and hooks, and what the gate would make of a sample call.

import { act, isBroken, state } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h, longList, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { form } from "../lib/form.js";
import {
  button,
  control,
  count,
  duration,
  empty,
  facts,
  heading,
  segments,
  tag,
  toast,
  toggle,
  warning,
} from "../lib/widgets.js";
import { describeConditions } from "./policy-conditions.js";
import { editPolicyEntry, flawsOf, newHook, newRule, toolName, verdictOf } from "./policy-editor.js";

/** @import { Entry, Preset, View } from "../lib/types.js" */

/** @type {Record<string, string>} */
const DEFAULTS = {
  auto: "It asks where the funnel hides a server's tool from the client's own prompt, unless the tool only reads.",
  allow: "It runs.",
  ask: "A person is asked.",
  deny: "It is refused.",
};

/** @param {unknown} names */
const anyOf = (names) => [names].flat().join(" or ");

/** @param {Entry} selection */
function describeTools({ matcher, except, permission, hints }) {
  const marks = Object.entries(hints ?? {}).map(([hint, isSo]) => (isSo ? hint : `not ${hint}`));
  const clauses = [
    matcher && matcher !== "*" ? matcher : "every tool",
    marks.length > 0 && `that is ${marks.join(" and ")}`,
    permission && `labelled ${anyOf(permission)}`,
    except && `except ${except}`,
  ];
  return clauses.filter(Boolean).join(" ");
}

/**
 * All that decides where an entry applies, and what it then runs or redacts.
 * @param {Entry} entry
 */
function describeEntry(entry) {
  const { when, after, limit, client, subject, scope, redact, command, args, url, onFailure } = entry;
  const clauses = [
    describeTools(entry),
    when && `when ${describeConditions(when)}`,
    after &&
      `${after.seconds ? `for ${duration(after.seconds)} ` : ""}after a result of ${describeTools(after)}`,
    limit && `past ${count(Number(limit.calls), "call")} in ${duration(limit.seconds)}`,
    client && `for the client ${anyOf(client)}`,
    subject && `for the subject ${anyOf(subject)}`,
    scope && `with the scope ${anyOf(scope)}`,
    redact && `redacts ${JSON.stringify(redact)}`,
    command && `runs ${command}${args ? ` ${JSON.stringify(args)}` : ""}`,
    url && `posts to ${url}`,
    onFailure === "continue" && "is skipped if it fails",
  ];
  return clauses.filter(Boolean).join("\n");
}

/** @param {{ entry: Entry, covered: number, flaws: string[] }} row */
function entryRow({ entry, covered, flaws }) {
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
      h("p", "mono lines", describeEntry(entry)),
      h("p", "muted", String(entry.description ?? entry.reason ?? "")),
      flaws.map(warning),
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

/** An explanation is taken away once the policy, the tools or the question change. */
function explainer() {
  const outcome = slot((/** @type {Entry} */ explanation) =>
    explanation.isOutdated
      ? h("p", "muted", "The configuration has changed. Explain it again.")
      : drawExplanation(explanation),
  );
  const fields = [
    { key: "id", label: "Tool", kind: toolName, example: "danger", isRequired: true },
    { key: "arguments", label: "Arguments", kind: kinds.json, example: "{}" },
  ];
  /** @type {string | undefined} */
  let explainedFor;
  function clear() {
    explainedFor = undefined;
    outcome.show(null);
  }
  const asking = form(fields, {}, "Explain", async (call) => {
    clear();
    outcome.show(await act("explain", { arguments: {}, ...call }));
    explainedFor = state.edition;
  });
  const element = h(
    "aside",
    { class: "sheet padded", "aria-label": "Explain a call", oninput: clear },
    h("h2", "", "Explain a call"),
    h("p", "muted", "Its hooks run. The tool does not."),
    asking.element,
    outcome.element,
  );
  return {
    element,
    update: () => explainedFor && explainedFor !== state.edition && outcome.show({ isOutdated: true }),
  };
}

/** @param {string} chosen */
function defaultSection(chosen) {
  const meaning = h("p", "muted", `For a call that no entry decides. ${DEFAULTS[chosen]}`);
  return h(
    "section",
    "sheet padded actions",
    h("div", "grow prose", h("h2", "", "Default"), meaning),
    segments("Default", Object.keys(DEFAULTS), chosen, (decision) => act("set_default", { decision })),
  );
}

/** @param {Preset[]} presets */
function presetsSection(presets) {
  /** @param {Preset} preset */
  function row({ name, description, state }) {
    const add = async () => {
      /** @type {string[]} */
      const added = await act("add_preset", { name });
      toast(
        added.length > 0
          ? `Added ${added.join(", ")}.`
          : "Its entries are in the list. Switch them on there.",
      );
    };
    const words = h("div", "grow", h("b", "mono", name), h("p", "muted", description));
    return h(
      "li",
      "",
      words,
      state !== "off" && tag(state),
      state !== "on" && button("Add", add, "", `the preset ${name}`),
    );
  }
  return h(
    "section",
    { class: "sheet padded", "aria-label": "Presets" },
    h("div", "", h("h2", "", "Presets"), h("p", "muted", "Each adds ordinary entries, which you can edit.")),
    h("ul", "plain ruled", presets.map(row)),
  );
}

/** @returns {View} */
export function policyTab() {
  const [list, fallback, presets, explanation] = [
    longList(entryRow),
    slot(defaultSection),
    slot(presetsSection),
    explainer(),
  ];
  const nothing = slot((/** @type {boolean} */ isUnread) =>
    isUnread
      ? empty("The policy cannot be read", "Every call is refused. Mend its file in an editor.")
      : empty("No rules or hooks", "Add a preset, or a rule to ask before a risky tool."),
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
        fallback.element,
        h("section", { class: "sheet", "aria-label": "Rules and hooks" }, list.element, nothing.element),
        presets.element,
      ),
      explanation.element,
    ),
  );

  function update() {
    const covers = Map.groupBy(
      state.toolbox.tools.flatMap((tool) => tool.policy),
      (id) => id,
    );
    const isUnread = isBroken("hooks.manifest.json");
    fallback.show(isUnread ? null : state.default);
    presets.show(isUnread ? null : state.toolbox.presets);
    list.show(
      state.policy.map((entry) => ({
        entry,
        covered: covers.get(entry.id)?.length ?? 0,
        flaws: flawsOf(entry),
      })),
    );
    nothing.show(state.policy.length === 0 ? isUnread : null);
    explanation.update();
  }
  return { element, update };
}
