// The Servers tab: the upstreams in a list, and the chosen one beside it.

import { isBroken, state } from "../lib/api.js";
import { h, slot, sync } from "../lib/dom.js";
import { button, control, empty, heading } from "../lib/widgets.js";
import { serverDetail } from "./server-detail.js";
import { addServer, pasteServers } from "./server-editor.js";

/** @import { Entry, Server, State, View } from "../lib/types.js" */

/**
 * An entry that this gateway has not loaded has no status, and is listed so that it can be edited.
 * @param {State} state
 * @returns {Server[]}
 */
function serversOf({ servers, upstreams, unserved }) {
  const unloaded = upstreams.filter((entry) => !entry.status && typeof entry.id === "string");
  /** @type {(entry: Entry) => Server} */
  const serverOf = ({ id }) => ({ id, state: unserved.includes(id) ? "elsewhere" : "invalid", tools: 0 });
  return [...servers, ...unloaded.map(serverOf)];
}

/** @returns {View} */
export function serversTab() {
  const [list, place] = [h("ul", { class: "sheet servers", "aria-label": "Servers" }), h("div")];
  const both = h("div", "with-list", list, place);
  const nothing = slot((/** @type {boolean} */ isUnread) =>
    isUnread
      ? empty("The list of servers cannot be read", "Mend its file in an editor first.")
      : empty("No servers yet", "Add one by its command or its URL, or paste the snippet from its README."),
  );
  /** @type {ReturnType<typeof serverDetail> | undefined} */
  let detail;

  /** @param {string} id */
  function choose(id) {
    if (detail?.id !== id) {
      detail = serverDetail(id);
      place.replaceChildren(detail.element);
    }
    return update(state);
  }

  /** @param {Server & { isChosen: boolean }} server */
  function row({ id, state, tools, isChosen }) {
    const parts = [
      h("span", `dot ${state}`),
      h("span", "mono grow", id),
      h("span", "muted", state === "connected" ? tools : state),
    ];
    return h(
      "li",
      "",
      control({ "aria-current": isChosen, "aria-label": id }, () => choose(id), parts),
    );
  }

  /**
   * @param {State} state
   * @returns {Promise<void> | void}
   */
  function update(state) {
    const servers = serversOf(state);
    const [, linked] = location.hash.split("/");
    if (linked) {
      history.replaceState(null, "", "#servers");
      return choose(decodeURIComponent(linked));
    }
    const chosen = servers.find((server) => server.id === detail?.id);
    both.hidden = servers.length === 0;
    nothing.show(both.hidden ? isBroken("expose.json") : null);
    if (!chosen) return both.hidden ? undefined : choose(servers[0].id);
    sync(
      list,
      servers.map((server) => ({ ...server, isChosen: server === chosen })),
      row,
    );
    return detail?.update(chosen);
  }

  const top = heading(
    "Servers",
    "The MCP servers behind the gateway.",
    button("Paste config", () => pasteServers(choose)),
    button("Add server", () => addServer(choose), "primary"),
  );
  return { element: h("div", "", top, nothing.element, both), update };
}
