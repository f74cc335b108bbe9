// One tool in full: what it is, the policy that covers it, and a form to try it.

import { act, report, state, watchers } from "../lib/api.js";
import { confirmThen, openDialog } from "../lib/dialog.js";
import { h, slot } from "../lib/dom.js";
import { button, count, facts, segments, tag, toggle, warning } from "../lib/widgets.js";
import { editPolicyEntry, flawsOf, newHook, newRule, verdictOf } from "./policy-editor.js";
import { sandboxCard } from "./sandbox.js";
import { editTool } from "./tool-editor.js";
import { trial } from "./tool-trial.js";

/** @import { Entry, Tool } from "../lib/types.js" */

/**
 * The matcher that takes this name and no other.
 * @param {string} name
 */
const exactly = (name) => name.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&");

/**
 * The entries that cover a tool. One is the tool's own only if no other tool, now or later, can fall under it.
 * @param {Tool} tool
 * @param {string[]} names
 */
function coverOf(tool, names) {
  const entries = state.policy.filter((entry) => tool.policy.includes(entry.id));
  return entries.map((entry) => {
    const others = state.toolbox.tools.filter((other) => other.policy.includes(entry.id)).length - 1;
    const isOwn = others === 0 && names.some((name) => exactly(name) === entry.matcher);
    return { entry, others, isOwn, flaws: flawsOf(entry) };
  });
}

/** @param {ReturnType<typeof coverOf>[number]} cover */
function coverRow({ entry, others, isOwn, flaws }) {
  const { id, enabled } = entry;
  const reach = others ? `also covers ${count(others, "other tool")}` : "may cover other tools";
  return h(
    "li",
    enabled ? "" : "off",
    tag(verdictOf(entry)),
    h("span", "mono grow", id),
    isOwn
      ? [
          button("Edit", () => editPolicyEntry(entry), "quiet", id),
          toggle(`${id} on`, enabled, (enabled) => act("set_policy_entry_enabled", { id, enabled })),
        ]
      : h("span", "muted", enabled ? reach : `off, ${reach}`),
    flaws.map(warning),
  );
}

/** @param {{ tool: Tool, cover: ReturnType<typeof coverOf>, fallback: string }} policy */
function policySection({ tool, cover, fallback }) {
  /** @param {string} prefix */
  const start = (prefix) => ({ id: `${prefix}-${tool.key}`, matcher: exactly(tool.key) });
  const adders = ["allow", "ask", "deny"].map((decision) =>
    button(`Add ${decision} rule`, () => newRule({ ...start(decision), decision })),
  );
  return h(
    "section",
    "",
    h("h3", "", "Policy"),
    h("ul", "plain cover", cover.map(coverRow)),
    h("p", "muted", `The strictest decision wins. With none, the default holds: ${fallback}.`),
    h(
      "div",
      "actions",
      adders,
      button("Add hook", () => newHook(start("check"))),
    ),
  );
}

/**
 * @param {Tool} tool
 * @param {() => void} close
 */
function localActions({ id }, close) {
  const edit = async () => {
    await editTool(id);
    close();
  };
  const remove = () =>
    confirmThen(`Remove ${id}?`, "Its entry and its dials go. Its script stays.", "Remove", () =>
      act("remove_tool", { id }),
    );
  return h("div", "actions", button("Edit", edit), button("Remove", remove, "danger"));
}

/** @param {Tool} tool */
function modeOf({ id, mode, canRun }) {
  const modes = segments("Mode", ["gateway", "reference"], mode, (mode) => act("set_mode", { id, mode }));
  const meaning = mode === "gateway" ? "The gateway runs it." : "A call returns its instructions.";
  return h("div", "actions", canRun && modes, h("span", canRun ? "muted" : "", meaning));
}

/** @param {Tool} opened */
export async function openTool({ id, key, canRun }) {
  /** @type {{ description: string, names: string[], inputSchema: Entry }} */
  const { description, names, inputSchema } = await report("tool", key);
  const policy = slot(policySection);
  const sandbox = canRun ? sandboxCard(id, "tool") : undefined;
  const about = slot((/** @type {Tool & { isDown: boolean }} */ tool) =>
    h(
      "section",
      "",
      h("p", { class: "description", tabindex: 0 }, description || "It has no description."),
      tool.isDown && warning("Its server is down. This is the tool as it was last seen."),
      facts({
        Source: tool.upstream ?? (tool.isManagement ? "Built in" : "This home"),
        Category: !tool.upstream && tool.category,
        Names: h("span", "mono", [...new Set([tool.id, ...names])].join(", ")),
        Mode: tool.mode && modeOf(tool),
        "Held back": tool.held && `${tool.held}. Review it under Servers.`,
      }),
      tool.mode && localActions(tool, () => dialog.close()),
    ),
  );

  function update() {
    const tool = state.toolbox.tools.find((tool) => tool.key === key);
    if (!tool) return dialog.close();
    about.show({
      ...tool,
      isDown: state.servers.some(({ id, state }) => id === tool.upstream && state === "down"),
    });
    policy.show({ tool, cover: coverOf(tool, names), fallback: state.default });
    return sandbox?.update();
  }
  const closed = new AbortController();
  const dialog = openDialog(
    "panel",
    id,
    about.element,
    policy.element,
    sandbox?.element,
    trial(key, inputSchema, closed.signal),
  );
  dialog.addEventListener("close", () => {
    watchers.delete(update);
    closed.abort();
  });
  watchers.add(update);
  await update();
}
