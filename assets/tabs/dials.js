// A tool's switches, which the Tools and Servers tabs share.

import { act, state } from "../lib/api.js";
import { toggle } from "../lib/widgets.js";

/** @import { Entry, Tool } from "../lib/types.js" */
/** @typedef {"enabled" | "hot" | "hidden"} Dial */

/**
 * The expose entries of a server, by the name of their tool.
 * @param {string | undefined} upstream
 * @returns {Map<string, Entry>}
 */
export function exposeEntries(upstream) {
  /** @type {Entry[]} */
  const exposed = state.upstreams.find((entry) => entry.id === upstream)?.exposed ?? [];
  return new Map(exposed.map(({ name: _, ...entry }) => [String(entry.tool), entry]));
}

/**
 * An expose entry makes its tool hot and holds its alias, so it is switched off and on with that dial.
 * @param {Tool[]} tools All of one source.
 * @param {Dial} dial
 * @param {boolean} value
 */
export async function setDial(tools, dial, value) {
  const entries = exposeEntries(tools[0]?.upstream);
  for (const entry of dial === "hot" ? tools.map((tool) => entries.get(String(tool.tool))) : []) {
    if (entry && (entry.enabled !== false) !== value)
      await act("set_exposed", { entry: { ...entry, enabled: value } });
  }
  await act("set_dial", { tools: tools.map((tool) => tool.key), dial, value });
}

/**
 * @param {Tool} tool
 * @param {Dial} dial
 */
export function dialSwitch(tool, dial, name = tool.id) {
  return toggle(`${name} ${dial}`, tool[dial], (value) => setDial([tool], dial, value), dial);
}
