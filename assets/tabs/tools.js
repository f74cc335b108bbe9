// The Tools tab: every tool in one list, by source, with its three dials.

import { state } from "../lib/api.js";
import { h, longList, slot } from "../lib/dom.js";
import { button, control, count, empty, heading, searchFor, tag, toggle } from "../lib/widgets.js";
import { dialSwitch, setDial } from "./dials.js";
import { verdictOf } from "./policy-editor.js";
import { surfacePanel } from "./surface.js";
import { openTool } from "./tool-detail.js";
import { editTool } from "./tool-editor.js";

/** @import { Tool, View } from "../lib/types.js" */
/** @import { Dial } from "./dials.js" */
/** @typedef {{ tool: Tool, verdicts: string[], isDown: boolean }} Row */
/** @typedef {{ source: string, size: string, isFolded: boolean, dials: (boolean | "mixed")[] }} Group */

/** @type {Dial[]} */
const DIALS = ["enabled", "hot", "hidden"];
const MANAGEMENT = "Management tools";

/** @param {Tool} tool */
const sourceOf = (tool) => tool.upstream ?? (tool.isManagement ? MANAGEMENT : "Local tools");

/** @param {Row} row */
function toolRow({ tool, verdicts, isDown }) {
  // Its group names the upstream already.
  const shortName = tool.id === `${tool.upstream}_${tool.tool}` ? tool.tool : tool.id;
  return h(
    "li",
    tool.enabled && !tool.held && !isDown ? "tool" : "tool off",
    control({ class: "link mono", title: tool.id, "aria-label": tool.id }, () => openTool(tool), shortName),
    h(
      "span",
      "about",
      h("span", "summary", tool.summary),
      isDown && tag("down", "Its server is down"),
      tool.held && tag("held", tool.held),
      tool.mode === "reference" && tag("reference"),
      verdicts.map((verdict) => tag(verdict)),
    ),
    DIALS.map((dial) => dialSwitch(tool, dial)),
  );
}

/** @returns {View} */
export function toolsTab() {
  const search = h("input", { type: "search", "aria-label": "Search the tools", oninput: filter });
  const withHidden = h("input", { type: "checkbox", onchange: filter });
  const surface = surfacePanel();
  const list = longList((/** @type {Group | Row} */ row) => ("tool" in row ? toolRow(row) : groupRow(row)));
  const nothing = slot((/** @type {string} */ advice) => empty("No tool matches", advice));
  const tally = h("span", { role: "status" });
  const folded = new Set([MANAGEMENT]);

  /** @type {(Row & { words: string })[]} */
  let indexed = [];
  /** @type {Map<string, typeof indexed>} */
  let groups = new Map();
  let drawnFor = "";
  /** @type {Map<string, typeof indexed>} */
  let sources = new Map();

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
    // A group's switches stand for its hidden tools too, which the agent can use like any other.
    groups = Map.groupBy(found, ({ tool }) => sourceOf(tool));
    const rows = [...groups].flatMap(([source, members]) => {
      const listed = withHidden.checked ? members : members.filter(({ tool }) => !tool.hidden);
      const dials = DIALS.map((dial) => {
        const on = members.filter(({ tool }) => tool[dial]).length;
        return on > 0 && (on === members.length || /** @type {const} */ ("mixed"));
      });
      const [all, unlisted] = [sources.get(source)?.length, members.length - listed.length];
      const size = `${members.length}${members.length === all ? "" : ` of ${all}`}${unlisted ? `, ${unlisted} hidden` : ""}`;
      const isFolded = folded.has(source) && search.value.trim() === "";
      return [{ source, size, isFolded, dials }, ...(isFolded ? [] : listed)];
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
    update({ toolbox, policy, servers }) {
      surface.update(state);
      const down = servers.filter((server) => server.state === "down").map((server) => server.id);
      if ([toolbox.edition, down].join() === drawnFor) return;
      drawnFor = [toolbox.edition, down].join();
      const verdicts = new Map(policy.map((entry) => [entry.id, entry.enabled ? [verdictOf(entry)] : []]));
      indexed = toolbox.tools.map((tool) => ({
        tool,
        verdicts: [...new Set(tool.policy.flatMap((id) => verdicts.get(id) ?? []))],
        isDown: down.includes(String(tool.upstream)),
        words: [tool.id, tool.name, tool.summary, tool.category].join(" ").toLowerCase(),
      }));
      sources = Map.groupBy(indexed, ({ tool }) => sourceOf(tool));
      show();
    },
  };
}
