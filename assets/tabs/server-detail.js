// One upstream: how it stands, what can be done to it, and its tools.

import { act, report, state } from "../lib/api.js";
import { confirmThen, openDialog, openEditor } from "../lib/dialog.js";
import { h, longList, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { button, causeOf, count, facts, tag, toast, toggle } from "../lib/widgets.js";
import { dialSwitch, exposeEntries } from "./dials.js";
import { sandboxCard } from "./sandbox.js";
import { editServer } from "./server-editor.js";

/** @import { Entry, Server } from "../lib/types.js" */
/** @typedef {{ isPinned: boolean, isSignedIn?: boolean }} Standing */

const ELSEWHERE = "Another gateway serves it. To see its tools or pin it, run toolfunnel --ui on its own.";

/** @param {string} id */
async function signIn(id) {
  const url = await act("begin_sign_in", { id });
  if (url === null) return toast("Its client credentials work, so no one needs to sign in.");
  const link = h(
    "a",
    { class: "button primary", href: url, target: "_blank", rel: "noreferrer" },
    "Continue",
  );
  const note = h("p", "", `Sign in at ${new URL(url).host}. This closes when you are done.`);
  const dialog = openDialog("question", `Sign in to ${id}`, note, h("div", "actions", link));
  const closed = new AbortController();
  dialog.addEventListener("close", () => closed.abort());
  try {
    await act("await_sign_in", { id }, closed.signal);
    dialog.close();
  } catch (failure) {
    note.textContent = causeOf(failure);
    link.remove();
  }
}

/** @param {{ tool: string, kind: string, lines: string[] }} change */
function drawChange({ tool, kind, lines }) {
  const shown = lines.map((line) => h("span", line.startsWith("+") ? "added" : "removed", line));
  const title = h("p", "actions", h("b", "mono", tool), tag(kind));
  return h("div", "change", title, lines.length > 0 && h("pre", "", shown));
}

/** @param {string} id */
export async function reviewPins(id) {
  const { isPinned, tools, changes, digest } = await act("review_pins", { id });
  const pin = async () => {
    await act("pin", { id, digest });
    dialog.close();
  };
  const standing = isPinned
    ? `${count(changes.length, "difference")} from what was pinned.`
    : "Once it is pinned, a tool that is new or has changed is held back until you accept it.";
  const dialog = openDialog(
    "panel",
    `Pins of ${id}`,
    h("section", "actions", h("p", "grow", standing), button(`Pin ${count(tools, "tool")}`, pin, "primary")),
    changes.map(drawChange),
  );
}

/** @param {unknown} word */
const quoted = (word) => (/^[^\s"]+$/.test(String(word)) ? word : JSON.stringify(word));

/** @param {{ server: Server, entry?: Entry, held: number, isPinned: boolean }} upstream */
function overview({ server: { state, revision, tools, lastError }, entry, held, isPinned }) {
  const command = entry?.command && [entry.command, entry.args ?? []].flat().map(quoted).join(" ");
  return facts({
    State: h("span", "", h("span", `dot ${state}`), state === "elsewhere" ? ELSEWHERE : state),
    About: entry ? String(entry.description ?? "") : "It comes from the command line or a project's file.",
    Command: command && h("span", "mono", command),
    URL: entry?.url && h("span", "mono", String(entry.url)),
    Revision: revision,
    Tools: revision && `${tools}${isPinned ? ", pinned" : ""}${held ? `, ${held} held back` : ""}`,
    "In place":
      entry?.inPlace &&
      `A client starts it as ${entry.inPlace}, with its own command line. No funnel serves it.`,
    [state === "connected" ? "Earlier" : "Last error"]:
      lastError && h("span", state === "connected" ? "lines muted" : "fault", `It ${lastError}`),
  });
}

/** @param {{ id: string, entry?: Entry, isServed: boolean, isWrapped: boolean } & Standing} upstream */
function controls({ id, entry, isServed, isWrapped, isPinned, isSignedIn }) {
  const wrap = () => {
    const isDown = state.servers.some((server) => server.id === id && server.state === "down");
    const consequence = isDown
      ? "It is down, so clients will have no tools at all until it is back."
      : "Clients will see this server alone, behind the gate.";
    confirmThen(`Wrap ${id}?`, consequence, "Wrap", () => act("wrap", { id }));
  };
  const unpin = () =>
    confirmThen(`Unpin ${id}?`, "Its new and changed tools will be served without a review.", "Unpin", () =>
      act("unpin", { id }),
    );
  const loss = entry?.inPlace
    ? "Its client will get no tools from it. To undo the protection, run toolfunnel disconnect instead."
    : "Its entry goes, with any secrets in it. Its pins stay.";
  const remove = () => confirmThen(`Remove ${id}?`, loss, "Remove", () => act("remove_upstream", { id }));
  const discover = async () => {
    await act("discover", { id });
    toast(`Asked ${id} for its tools again.`);
  };
  /** @param {boolean} enabled */
  const enable = (enabled) => act("set_upstream_enabled", { id, enabled });
  const whileServed = [
    isSignedIn === false && button("Sign in", () => signIn(id)),
    isSignedIn && button("Sign out", () => act("sign_out", { id })),
    button("Reconnect", () => act("reconnect", { id })),
    button("Discover", discover),
    button(isPinned ? "Review pins" : "Pin", () => reviewPins(id)),
    entry && !isWrapped && button("Wrap", wrap),
  ];
  const whenWritten = entry && [button("Edit", () => editServer(entry)), button("Remove", remove, "danger")];
  return h(
    "div",
    "stack",
    h(
      "div",
      "actions",
      h("h2", "mono grow", id),
      entry && h("label", "check muted", "Enabled", toggle(`${id} enabled`, entry.enabled, enable)),
    ),
    h(
      "div",
      "actions",
      isServed && whileServed,
      isPinned && button("Unpin", unpin),
      isServed && h("span", "grow"),
      whenWritten,
    ),
  );
}

/**
 * Every tool that the upstream offers, and every expose entry for one that it does not.
 * @param {string} upstream
 * @param {boolean} isDown
 */
function exposures(upstream, isDown) {
  const entries = exposeEntries(upstream);
  const own = state.toolbox.tools.filter((tool) => tool.upstream === upstream);
  const offered = new Map(own.map((tool) => [String(tool.tool), tool]));
  const names = new Set([...offered.keys(), ...entries.keys()]);
  return [...names].map((tool) => ({
    upstream,
    tool,
    offered: offered.get(tool),
    entry: entries.get(tool),
    isDown,
  }));
}

/** @param {ReturnType<typeof exposures>[number]} exposure */
function exposureRow({ upstream, tool, offered, entry, isDown }) {
  const remove = () => act("remove_exposed", { upstream, tool });
  /** @param {Entry} values */
  const save = ({ as }) =>
    (as || entry) &&
    act("set_exposed", { entry: { upstream, tool, ...entry, as, enabled: as ? true : entry?.enabled } });
  const hint =
    "A tool has its new name only while it is hot, so this lists it to the agent. Empty is its usual name.";
  const rename = () =>
    openEditor({
      title: `Rename ${tool}`,
      verb: offered?.hot ? "Save" : "Rename and make hot",
      fields: [{ key: "as", label: "New name", kind: kinds.name, hint }],
      entry: { as: entry?.as },
      save,
    });
  const alias =
    entry?.as &&
    (entry.enabled === false
      ? h("span", "muted", ` → ${entry.as} when hot`)
      : h("span", "alias", ` → ${entry.as}`));
  const about = h(
    "span",
    "about",
    h("span", "summary", offered?.summary ?? "It is not offered now."),
    offered?.held && tag("held", offered.held),
  );
  const buttons =
    offered === undefined
      ? [button("Forget", remove, "quiet", tool)]
      : [
          button("Rename", rename, "quiet", tool),
          dialSwitch(offered, "enabled", tool),
          dialSwitch(offered, "hot", tool),
        ];
  const isOffered = offered?.enabled && !offered.held && !isDown;
  return h("li", isOffered ? "exposure" : "exposure off", h("span", "mono", tool, alias), about, buttons);
}

/** @param {string} id */
export function serverDetail(id) {
  // The controls are drawn apart from the state, so that no click is lost while a server comes and goes.
  const [top, about, tools] = [slot(controls), slot(overview), longList(exposureRow)];
  const stderr = slot((/** @type {string} */ text) =>
    h("section", "sheet padded", h("h3", "", "Its last lines on stderr"), h("pre", { tabindex: 0 }, text)),
  );
  const sandbox = sandboxCard(id, "upstream");
  const confinement = h("div", { class: "slot", hidden: true }, sandbox.element);
  const columns = h(
    "div",
    "exposure columns",
    ["Tool", "enabled", "hot"].map((title) => h("span", "", title)),
  );
  const table = h("section", { class: "sheet", hidden: true }, columns, tools.element);

  /** @param {Server} server */
  async function update(server) {
    /** @type {Standing & { stderr: string }} */
    const { stderr: text, ...standing } = await report("server", id);
    const listed = state.upstreams.find((entry) => entry.id === id);
    const entry = listed && { ...listed, status: undefined, exposed: undefined, reach: undefined };
    const isServed = !["disabled", "invalid", "elsewhere"].includes(server.state);
    const held = state.toolbox.tools.filter((tool) => tool.upstream === id && tool.held).length;
    const rows = listed ? exposures(id, server.state === "down") : [];
    top.show({ id, entry, isServed, isWrapped: state.wrapped === id, ...standing });
    about.show({ server, entry, held, isPinned: standing.isPinned });
    stderr.show(text || null);
    tools.show(rows);
    table.hidden = rows.length === 0;
    confinement.hidden = !listed?.command || server.state === "invalid";
    if (!confinement.hidden) await sandbox.update();
  }
  const card = h("section", "sheet padded stack", top.element, about.element);
  return { id, element: h("div", "stack", card, confinement, stderr.element, table), update };
}
