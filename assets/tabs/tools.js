// The Tools tab: every tool in one list, by source, with its three dials.

import { act, state } from "../lib/api.js";
import { h, longList, slot } from "../lib/dom.js";
import { button, control, count, empty, heading, searchFor, tag, toggle } from "../lib/widgets.js";
import { verdictOf } from "./policy-editor.js";
import { surfacePanel } from "./surface.js";
import { openTool } from "./tool-detail.js";
import { editTool } from "./tool-editor.js";

/** @import { Entry, Tool, View } from "../lib/types.js" */
/** @typedef {"enabled" | "hot" | "hidden"} Dial */
/** @typedef {{ source: string, size: number, isFolded: boolean, dials: (boolean | "mixed")[] }} Group */

/** @type {Dial[]} */
const DIALS = ["enabled", "hot", "hidden"];
const MANAGEMENT = "Management tools";

/** @param {Tool} tool */
const sourceOf = (tool) => tool.upstream ?? (tool.isManagement ? MANAGEMENT : "Local tools");

/**
 * An expose entry makes its tool hot whatever the dial says, so it is switched off with it.
 * @param {Tool[]} tools
 * @param {Dial} dial
 * @param {boolean} value
 */
async function setDial(tools, dial, value) {
  /** @type {Entry[]} */
  const exposed = dial === "hot" && !value ? state.upstreams.flatMap((entry) => entry.exposed) : [];
  for (const { name: _, ...entry } of exposed.filter((entry) => entry.enabled !== false)) {
    if (tools.some((tool) => tool.upstream === entry.upstream && tool.tool === entry.tool)) {
      await act("set_exposed", { entry: { ...entry, enabled: false } });
    }
  }
  await act("set_dial", { tools: tools.map((tool) => tool.key), dial, value });
}

/** @param {{ tool: Tool, verdicts: string[] }} row */
function toolRow({ tool, verdicts }) {
  // Its group names the upstream already.
  const shortName = tool.id === `${tool.upstream}_${tool.tool}` ? tool.tool : tool.id;
  const dials = DIALS.map((dial) =>
    toggle(`${tool.id} ${dial}`, tool[dial], (value) => setDial([tool], dial, value), dial),
  );
  return h(
    "li",
    tool.enabled && !tool.held ? "tool" : "tool off",
    control({ class: "link mono", title: tool.id, "aria-label": tool.id }, () => openTool(tool), shortName),
    h(
      "span",
      "about",
      h("span", "summary", tool.summary),
      tool.held && tag("held", tool.held),
      tool.mode === "reference" && tag("reference"),
      verdicts.map((verdict) => tag(verdict)),
    ),
    dials,
  );
}

/** @returns {View} */
export function toolsTab() {
  const search = h("input", { type: "search", "aria-label": "Search the tools", oninput: filter });
  const withHidden = h("input", { type: "checkbox", onchange: filter });
  const surface = surfacePanel();
  const list = longList((/** @type {Group | Parameters<typeof toolRow>[0]} */ row) =>
    "tool" in row ? toolRow(row) : groupRow(row),
  );
  const nothing = slot((/** @type {string} */ advice) => empty("No tool matches", advice));
  const tally = h("span", { role: "status" });
  const folded = new Set([MANAGEMENT]);

  /** @type {{ tool: Tool, verdicts: string[], words: string }[]} */
  let indexed = [];
  /** @type {Map<string, typeof indexed>} */
  let groups = new Map();
  let edition = 0;

  /** @param {Group} group */
  function groupRow({ source, size, isFolded, dials }) {
    const fold = () => {
      if (!folded.delete(source)) folded.add(source);
      show();
    };
    const members = () => (groups.get(source) ?? []).map(({ tool }) => tool);
    const title = { class: "link fold", "aria-expanded": !isFolded, "aria-label": source };
    return h(
      "li",
      "tool group",
      control(title, fold, h("span", "", source), h("span", "muted", size)),
      DIALS.map((dial, at) =>
        toggle(`All of ${source} ${dial}`, dials[at], (value) => setDial(members(), dial, value), dial),
      ),
    );
  }

  function show(fromStart = false) {
    const matches = searchFor(search.value);
    const found = indexed.filter(({ words }) => matches(words));
    const shown = withHidden.checked ? found : found.filter(({ tool }) => !tool.hidden);
    groups = Map.groupBy(shown, ({ tool }) => sourceOf(tool));
    const rows = [...groups].flatMap(([source, members]) => {
      const dials = DIALS.map((dial) => {
        const on = members.filter(({ tool }) => tool[dial]).length;
        return on > 0 && (on === members.length || /** @type {const} */ ("mixed"));
      });
      const isFolded = folded.has(source) && search.value.trim() === "";
      return [{ source, size: members.length, isFolded, dials }, ...(isFolded ? [] : members)];
    });
    list.show(rows, { fromStart });

    const hidden = found.length - shown.length;
    tally.textContent = count(shown.length, "tool") + (hidden ? `, ${hidden} hidden` : "");
    const advice = hidden ? "Tick “Show hidden” to see those that do." : "Try fewer words, or add a server.";
    nothing.show(shown.length ? null : advice);
  }

  function filter() {
    show(true);
  }

  search.placeholder = "Search by name, summary or source";
  const element = h(
    "div",
    "",
    heading(
      "Tools",
      "A hot tool is listed to the agent directly; it finds the others by searching. Hiding only tidies this list.",
      button("Add tool", () => editTool(), "primary"),
    ),
    h(
      "div",
      "with-aside",
      surface.element,
      h(
        "section",
        { class: "sheet", "aria-label": "All tools" },
        h(
          "div",
          "sticky",
          h("div", "toolbar", search, h("label", "check", withHidden, "Show hidden")),
          h(
            "div",
            "tool columns",
            tally,
            DIALS.map((dial) => h("span", "", dial)),
          ),
        ),
        list.element,
        nothing.element,
      ),
    ),
  );

  return {
    element,
    update({ toolbox, policy }) {
      surface.update(state);
      if (toolbox.edition === edition) return;
      edition = toolbox.edition;
      const verdicts = new Map(policy.map((entry) => [entry.id, entry.enabled ? [verdictOf(entry)] : []]));
      indexed = toolbox.tools.map((tool) => ({
        tool,
        verdicts: [...new Set(tool.policy.flatMap((id) => verdicts.get(id) ?? []))],
        words: [tool.id, tool.name, tool.summary, tool.category].join(" ").toLowerCase(),
      }));
      show();
    },
  };
}
