// The Overview tab: what guards each server of each client, what is running, and what was refused.

import { act, report, state } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h, slot, sync } from "../lib/dom.js";
import { button, causeOf, count, heading, moment, tag, toast } from "../lib/widgets.js";
import { isRefusal } from "./log.js";
import { editPolicyEntry } from "./policy-editor.js";
import { allowHostButton, unlistedHost } from "./sandbox.js";
import { reviewPins } from "./server-detail.js";

/** @import { Child, Leaf } from "../lib/dom.js" */
/** @import { Entry, Server, State, View } from "../lib/types.js" */

/**
 * What guards an upstream of the home.
 * @typedef {object} Guards
 * @property {string} id
 * @property {boolean} isEnabled
 * @property {boolean} isLocal
 * @property {boolean} isConfined
 * @property {boolean} isPinned
 * @property {string} [obstacle] Why it cannot be confined.
 * @property {string[]} refused
 */

/** @typedef {{ name: string, upstream?: string, project?: string, isGateway: boolean, isFunnel: boolean, isOff: boolean }} ClientServer */
/** @typedef {{ client: string, path: string, fault?: string, servers: ClientServer[] }} ClientFile */
/** @typedef {{ pid: number, clients: string[], project: string, url?: string, upstreams: { status: Server }[] }} Running */
/** @typedef {{ files: ClientFile[], upstreams: Guards[], running: Running[] }} Protection */

const REFUSALS_SHOWN = 8;

/** @type {(isSo: boolean, yes: string, no: string, look?: string, title?: string) => HTMLElement} */
const standing = (isSo, yes, no, look = "warn", title = undefined) =>
  h("span", { class: `tag ${isSo ? "good" : look}`, title }, isSo ? yes : no);

/** @type {(text: string, href: string) => HTMLElement} */
const link = (text, href) => h("a", { class: "button", href }, text);

/** @param {string} id */
const serverLink = (id) => `#servers/${encodeURIComponent(id)}`;

/** @type {(name: Child, marks: Child, action?: Leaf) => HTMLElement} */
const row = (name, marks, action) =>
  h("li", "item", h("div", "grow prose", name), h("span", "actions", marks), h("span", "step", action));

/** @type {(title: string, note: string, ...content: Child[]) => HTMLElement} */
const sheet = (title, note, ...content) =>
  h(
    "section",
    { class: "sheet", "aria-label": title },
    h("div", "padded title", h("h2", "", title), h("small", "", note)),
    ...content,
  );

/** @param {ClientFile} file */
function protect({ client, path, servers }) {
  const names = servers.filter(isOutside).map((server) => server.name);
  const consequence = `This starts ${names.join(", ")} to try ${names.length === 1 ? "it" : "them"}, and then changes ${path}. toolfunnel disconnect undoes it.`;
  const work = async () => {
    /** @type {{ name: string, outcome: string, notes: string[] }[]} */
    const reports = await act("protect", { path });
    const failed = reports.filter((report) => report.outcome === "failed");
    const lines = reports.filter((report) => report.outcome !== "skipped" && report.notes.length > 0);
    const said = lines.map(({ name, notes }) => `${name}: ${notes.join("; ")}`);
    const isChanged = reports.some((report) => report.outcome === "protected");
    return () =>
      toast([...said, isChanged ? `Restart ${client} to finish.` : ""].join("\n").trim(), failed.length > 0);
  };
  confirmThen(`Protect the servers of ${client}?`, consequence, "Protect", work, "primary");
}

/** @param {string} id */
function confine(id) {
  const consequence =
    "It will reach its own files, the project, the paths in its arguments, and the network.";
  const work = async () => {
    await act("confine", { id });
    // A server that no longer starts shows why under Servers.
    location.hash = serverLink(id);
  };
  confirmThen(`Confine ${id}?`, consequence, "Confine", work, "primary");
}

/** @param {ClientServer} server */
const isOutside = (server) => !server.upstream && !server.isGateway && !server.isOff;

/**
 * @param {Child} name
 * @param {Guards} guards
 */
function guardedRow(name, { id, isEnabled, isLocal, isConfined, isPinned, obstacle }) {
  if (!isEnabled) return row(name, tag("disabled"), link("Open", serverLink(id)));
  const marks = [
    standing(true, "behind the gate", ""),
    isLocal ? standing(isConfined, "confined", "not confined", "warn", obstacle) : tag("remote"),
    standing(isPinned, "pinned", "not pinned", ""),
  ];
  if (isLocal && !isConfined && !obstacle)
    return row(
      name,
      marks,
      button("Confine", () => confine(id), "", id),
    );
  const isDone = isPinned || state.unserved.includes(id);
  return row(
    name,
    marks,
    isDone ? link("Open", serverLink(id)) : button("Pin", () => reviewPins(id), "", id),
  );
}

/** @param {{ file: ClientFile, upstreams: Guards[] }} client */
function clientSheet({ file, upstreams }) {
  /** @param {ClientServer} server */
  function serverRow(server) {
    const name = [h("span", "mono", server.name), server.project && h("small", "", ` in ${server.project}`)];
    const guards = upstreams.find((upstream) => upstream.id === server.upstream);
    if (server.isOff) return row(name, tag("off in the client"));
    if (guards) return guardedRow(name, guards);
    if (server.isGateway)
      return row(name, server.isFunnel ? standing(true, "the funnel", "") : tag("another gateway"));
    const fault = server.upstream ? "missing from this home" : "outside the gate";
    return row(
      name,
      standing(false, "", fault, "bad"),
      button("Protect", () => protect(file), "primary", server.name),
    );
  }
  return sheet(
    file.client,
    file.path,
    file.fault && h("p", "item fault", causeOf(file.fault)),
    !file.fault && file.servers.length === 0 && h("p", "item muted", "It has no servers."),
    h("ul", "", file.servers.map(serverRow)),
  );
}

/** @param {Guards[]} upstreams */
function homeSheet(upstreams) {
  const rows = upstreams.map((guards) => guardedRow(h("span", "mono", guards.id), guards));
  return sheet("Other servers of this home", "No client above starts them in place.", h("ul", "", rows));
}

/** @param {Running[]} gateways */
function runningSheet(gateways) {
  /** @param {Running} gateway */
  function gatewayRow({ pid, clients, project, url, upstreams }) {
    const served = upstreams.map(({ status }) => status).filter((server) => server.state !== "disabled");
    const down = served.find((server) => server.state === "down");
    const name = [
      h("b", "", clients.join(", ") || "No client yet"),
      h("small", "", ` process ${pid}, ${url ? `at ${url}` : `in ${project}`}`),
    ];
    const marks = served.map(({ id, state }) =>
      h(
        "span",
        { class: "mono", title: state },
        h("span", `dot ${state}`),
        id,
        state !== "connected" && ` (${state})`,
      ),
    );
    return row(name, marks, down && link("See why", serverLink(down.id)));
  }
  const none = gateways.length === 0 && h("p", "item muted", "No client is running a gateway now.");
  return sheet("Running now", "", none, h("ul", "", gateways.map(gatewayRow)));
}

/**
 * What a person would most likely want to do about a refusal.
 * @param {Entry} record
 */
function remedyOf({ id, refused, decision, entry, tool }) {
  if (refused) {
    const host = unlistedHost(String(refused));
    return host ? allowHostButton(id, host) : link("Open", serverLink(id));
  }
  if (decision === "ask") return link("Approvals", "#approvals");
  if (entry === "pin") {
    return link("Review", serverLink(state.toolbox.tools.find((known) => known.id === tool)?.upstream ?? ""));
  }
  if (entry === "disabled") return link("Tools", "#tools");
  const written = () => state.policy.find((known) => known.id === entry);
  return written()
    ? button("Edit", () => editPolicyEntry(written() ?? {}), "", entry)
    : link("Policy", "#policy");
}

/** @param {{ records: Entry[], isLogging: boolean }} refusals */
function refusalsSheet({ records, isLogging }) {
  /** @param {Entry} record */
  function refusalRow(record) {
    const why = record.refused ?? `${record.entry}${record.reason ? `: ${record.reason}` : ""}`;
    const name = [
      h("span", "mono", String(record.tool ?? record.id)),
      " ",
      moment(record.ts),
      h("p", "summary", String(why)),
    ];
    return row(name, tag(String(record.decision ?? "refused")), remedyOf(record));
  }
  const startLog = button("Start the log", () => act("set_log", { enabled: true }));
  return sheet(
    "Latest refusals",
    "",
    isLogging && records.length === 0 && h("p", "item muted", "None."),
    h(
      "ul",
      "",
      !isLogging && row("The log is off, so refusals are not kept.", null, startLog),
      records.map(refusalRow),
    ),
  );
}

/**
 * The answer in one line, the gravest matter first.
 * @param {Protection} protection
 * @returns {{ tone: string, text: string, needsPolicy?: boolean }}
 */
function verdictOf({ files, upstreams }) {
  const outside = files.flatMap((file) => file.servers.filter(isOutside)).length;
  const enabled = upstreams.filter((upstream) => upstream.isEnabled);
  const free = enabled.filter((upstream) => upstream.isLocal && !upstream.isConfined).length;
  /** @param {ClientServer} server */
  const isKnown = ({ isOff, isFunnel, upstream }) =>
    isOff || isFunnel || upstreams.some(({ id }) => id === upstream);
  const unknown = files.flatMap((file) => file.servers).find((server) => !isKnown(server));
  const unread = files.find((file) => file.fault);
  /** @param {number} servers */
  const are = (servers) => `${count(servers, "server")} ${servers === 1 ? "is" : "are"}`;
  if (state.problems.some((problem) => problem.stopsCalls))
    return { tone: "bad", text: "The gate refuses every call." };
  if (outside > 0) return { tone: "bad", text: `${are(outside)} outside the gate.` };
  if (unread) return { tone: "warn", text: `The servers of ${unread.client} cannot be read.` };
  if (unknown) return { tone: "warn", text: `This home does not know what guards ${unknown.name}.` };
  if (enabled.length === 0)
    return { tone: "warn", text: "No server was found, in a client or in this home." };
  if (free > 0) return { tone: "warn", text: `${are(free)} behind the gate, but not confined.` };
  if (!state.policy.some((entry) => entry.enabled) && ["auto", "allow"].includes(state.default)) {
    return {
      tone: "warn",
      text: "The servers are behind the gate, but no rule or hook is on.",
      needsPolicy: true,
    };
  }
  return {
    tone: "good",
    text: "Every server listed here is behind the gate, and the local ones are confined.",
  };
}

/** @returns {View} */
export function overviewTab() {
  const verdict = slot((/** @type {ReturnType<typeof verdictOf>} */ { tone, text, needsPolicy }) =>
    h(
      "p",
      { class: `banner verdict ${tone}`, role: "status" },
      text,
      needsPolicy && link("Add a preset", "#policy"),
    ),
  );
  const [clients, home, running, refusals] = [
    h("div", "slot"),
    slot(homeSheet),
    slot(runningSheet),
    slot(refusalsSheet),
  ];
  /** @type {Entry[]} */
  let refused = [];
  let read = "";

  /** @param {State} state */
  async function update({ log }) {
    /** @type {Protection} */
    const protection = await report("protection");
    const { files, upstreams } = protection;
    if (JSON.stringify(log) !== read) refused = (await report("log")).filter(isRefusal).reverse();
    read = JSON.stringify(log);
    const inPlace = new Set(files.flatMap((file) => file.servers.map((server) => server.upstream)));
    const others = upstreams.filter((upstream) => !inPlace.has(upstream.id));
    // A host that has been allowed since is no longer a refusal to act on.
    const stands = (/** @type {Entry} */ record) =>
      !record.refused ||
      upstreams.some((one) => one.id === record.id && one.refused.includes(record.refused));
    const latest = Map.groupBy(refused.filter(stands), (record) =>
      [record.tool, record.id, record.entry, record.refused].join(),
    );

    verdict.show(verdictOf(protection));
    sync(
      clients,
      files.map((file) => ({ file, upstreams })),
      clientSheet,
    );
    home.show(others.length > 0 ? others : null);
    running.show(protection.running);
    refusals.show({
      records: [...latest.values()].slice(0, REFUSALS_SHOWN).map(([record]) => record),
      isLogging: log.enabled,
    });
  }
  const top = heading("Overview", "What stands between your clients and their servers.");
  const sheets = h("div", "stack", verdict.element, clients, home.element, running.element, refusals.element);
  return { element: h("div", "overview", top, sheets), update };
}
