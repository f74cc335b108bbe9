// The panel beside the tools: what a client is shown at the top level, and what that costs its context.

import { act } from "../lib/api.js";
import { h, slot } from "../lib/dom.js";
import { count, toggle } from "../lib/widgets.js";

/** @import { State, View } from "../lib/types.js" */

/** A rough figure for JSON. The true one depends on the model. */
const BYTES_PER_TOKEN = 4;
const MANY_HOT = 20;
const HOT_LISTED = 12;

/** @param {State} state */
function surfaceOf({
  toolbox: { tools, metaTools, surfaceTools, surfaceBytes, allBytes },
  warnings,
  wrapped,
}) {
  const hot = tools.filter((tool) => tool.hot && tool.enabled && !tool.held).map((tool) => tool.id);
  const off = metaTools.filter((meta) => !meta.isOn).map((meta) => meta.id);
  const cautions = [
    off.includes("toolfunnel_run_tool") && "With toolfunnel_run_tool off, the agent can run hot tools only.",
    off.includes("toolfunnel_list_tools") && "With toolfunnel_list_tools off, the agent cannot search.",
    off.includes("toolfunnel_tool_instructions") &&
      "The agent cannot read the schema of a tool that it finds.",
    hot.length > MANY_HOT && `${hot.length} tools are hot. Each is paid for in every conversation.`,
    ...warnings,
  ];
  return {
    metaTools,
    surfaceTools,
    surfaceBytes,
    allBytes,
    hot,
    wrapped,
    cautions: cautions.filter(Boolean),
  };
}

/**
 * @param {string} label
 * @param {number} bytes
 * @param {number} most
 */
function costBar(label, bytes, most, look = "") {
  const fill = h("span");
  fill.style.width = `${(100 * bytes) / most}%`;
  const tokens = Math.round(bytes / BYTES_PER_TOKEN).toLocaleString("en");
  return h("div", `cost ${look}`, h("span", "", label), h("b", "", tokens), h("div", "bar", fill));
}

/**
 * @param {string} id
 * @param {boolean} isOn
 */
async function setMetaTool(id, isOn) {
  await act("set_dial", { tools: [id], dial: "enabled", value: isOn });
  // Either dial takes a meta-tool off the list.
  if (isOn) await act("set_dial", { tools: [id], dial: "hot", value: true });
}

/** @param {ReturnType<typeof surfaceOf>} surface */
function drawSurface({ metaTools, surfaceTools, surfaceBytes, allBytes, hot, wrapped, cautions }) {
  const most = Math.max(surfaceBytes, allBytes, 1);
  const metaRows = metaTools.map(({ id, isOn }) =>
    h(
      "li",
      "",
      h("span", "mono", id),
      toggle(id, isOn, (value) => setMetaTool(id, value)),
    ),
  );
  const hotRows = hot.slice(0, HOT_LISTED).map((id) => h("li", "", h("span", "mono", id)));
  const dials = [
    h("h3", "", "Meta-tools"),
    h("ul", "plain", metaRows),
    h("h3", "", "Hot tools"),
    h("ul", "plain", hotRows),
    hot.length > HOT_LISTED && h("p", "muted", `and ${hot.length - HOT_LISTED} more`),
    hot.length === 0 && h("p", "muted", "None. Make a tool hot if the agent needs it all the time."),
  ];
  return h(
    "section",
    "",
    h(
      "p",
      "muted",
      `${count(surfaceTools, "tool")} at the top level${wrapped ? `, all from ${wrapped}` : ""}.`,
    ),
    h("h3", "", "Context, in tokens"),
    costBar(wrapped ? "With the wrap" : "With the funnel", surfaceBytes, most, "ours"),
    costBar("Every tool listed", allBytes, most),
    h("small", "", `Estimated at ${BYTES_PER_TOKEN} bytes a token.`),
    cautions.map((caution) => h("p", "banner warn", caution)),
    wrapped === null && dials,
  );
}

/** @returns {View} */
export function surfacePanel() {
  const surface = slot(drawSurface);
  const isBeside = matchMedia("(width >= 62rem)").matches;
  const folder = h("details", { open: isBeside }, h("summary", "", "What the agent sees"), surface.element);
  const element = h("aside", { class: "sheet padded surface", "aria-label": "What the agent sees" }, folder);
  return { element, update: (state) => surface.show(surfaceOf(state)) };
}
