// The sandbox of a server or a local tool: what it can reach, the hosts that it was refused, and its editor.

import { act, report, state } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import { h, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { button, causeOf, facts, toast, warning } from "../lib/widgets.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */
/** @typedef {"upstream" | "tool"} Owner */
/** @typedef {{ reach?: [string, string][], refused?: string[], obstacle?: string, fault?: string }} Sandbox */

/** @param {Entry} values */
const isOn = (values) => values.isOn === true;
/** @param {Entry} values */
const listsHosts = (values) => isOn(values) && values.listsHosts === true;

/** @type {(key: string, label: string, hint?: string) => Field} */
const paths = (key, label, hint) => ({ key, label, hint, kind: kinds.lines, when: isOn });

/** @type {Field[]} */
const FIELDS = [
  {
    key: "isOn",
    label: "Confine it",
    kind: kinds.check(),
    hint: "It then reads the system and its own program, and writes the project and the paths in its arguments.",
  },
  paths("allowWrite", "Also write", "One file or folder to a line."),
  paths("allowRead", "Also read"),
  {
    key: "listsHosts",
    label: "Let it reach only the hosts that are listed",
    kind: kinds.check(),
    when: isOn,
  },
  {
    key: "allowedDomains",
    label: "Hosts",
    kind: kinds.lines,
    example: "api.example.com\n*.example.org:443",
    hint: "With none, it has no network.",
    when: listsHosts,
  },
  { ...paths("denyWrite", "Never write"), section: "Exceptions", opens: true },
  { ...paths("denyRead", "Never read"), section: "Exceptions", opens: true },
  { ...paths("deniedDomains", "Never reach"), section: "Exceptions", opens: true, when: listsHosts },
];

/** @param {Entry} values */
function settingOf({ isOn, listsHosts, ...rules }) {
  if (listsHosts) rules.allowedDomains ??= [];
  return Boolean(isOn) && (Object.keys(rules).length === 0 || rules);
}

/**
 * @param {string} id
 * @param {Owner} owner
 * @param {boolean} isConfined
 */
async function editSandbox(id, owner, isConfined) {
  const { sandbox } =
    owner === "tool"
      ? (await report("tool_source", id)).entry
      : state.upstreams.find((entry) => entry.id === id);
  const rules = typeof sandbox === "object" ? sandbox : {};
  openEditor({
    title: `Sandbox of ${id}`,
    fields: FIELDS,
    entry: { ...rules, isOn: isConfined, listsHosts: Boolean(rules?.allowedDomains) },
    save: (values, overwrites) =>
      act(`replace_${owner}`, {
        entry: { id, sandbox: settingOf(values) },
        was: { entry: { id, sandbox } },
        overwrites,
      }),
  });
}

/**
 * The host of a refusal that listing it would end.
 * @param {string} refusal
 */
export const unlistedHost = (refusal) => /^(\S+), which is not in its allowedDomains$/.exec(refusal)?.[1];

/**
 * @param {string} id
 * @param {string} host
 */
export function allowHostButton(id, host) {
  const allow = async () => {
    await act("allow_host", { id, host });
    toast(`${id} may now reach ${host}.`);
  };
  return button("Allow", allow, "", host);
}

/**
 * @param {string} id
 * @param {Owner} owner
 */
export function sandboxCard(id, owner) {
  /** @param {string} refusal */
  function refusalRow(refusal) {
    const host = unlistedHost(refusal);
    return h("li", "", h("span", "grow", `It was refused ${refusal}.`), host && allowHostButton(id, host));
  }

  const card = slot((/** @type {Sandbox} */ { reach, refused = [], obstacle, fault }) =>
    h(
      "section",
      { class: owner === "tool" ? "" : "sheet padded", "aria-label": "Sandbox" },
      h(
        "div",
        "actions",
        h("h3", "grow", "Sandbox"),
        (reach || !obstacle) &&
          button("Edit", () => editSandbox(id, owner, Boolean(reach || fault)), "", "the sandbox"),
      ),
      reach && facts(Object.fromEntries(reach.map(([label, text]) => [causeOf(label), text]))),
      !reach && !fault && h("p", "", "It is not confined, so it can reach all that you can."),
      obstacle && warning(`It cannot be confined: ${obstacle}.`),
      fault && warning(fault),
      h("ul", "plain", refused.map(refusalRow)),
    ),
  );
  return { element: card.element, update: async () => card.show(await report("sandbox", id)) };
}
