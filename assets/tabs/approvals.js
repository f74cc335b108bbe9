// The Approvals tab: the calls that wait for a person, and what is remembered of earlier ones.

import { act, report } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h, longList, slot } from "../lib/dom.js";
import {
  button,
  count,
  dateAndTime,
  duration,
  empty,
  facts,
  folded,
  heading,
  toast,
} from "../lib/widgets.js";

/** @import { View } from "../lib/types.js" */

/**
 * @typedef {object} Ticket
 * @property {string} id
 * @property {string} tool
 * @property {string} arguments As JSON.
 * @property {[name: string, text: string, isString: boolean][]} fields
 * @property {string} reason
 * @property {string} principal
 * @property {string} [client]
 * @property {string} [project]
 * @property {string} [server]
 * @property {number} expiresAt In seconds since 1970.
 * @property {boolean} canRemember
 * @property {string} [denial] Why the call would now be refused, even if it is approved.
 */

/** @typedef {{ id: string, tool: string, entry: string, destination?: string, principal: string, until?: number }} Grant */
/** @typedef {[tool: string, principal: string]} Mark */

/** @param {number} expiresAt */
const timeLeft = (expiresAt) => duration(expiresAt - Date.now() / 1000);

/**
 * A long value scrolls, so its size is given.
 * @param {Ticket["fields"][number]} field
 */
function drawArgument([name, text, isString]) {
  const size = text.includes("\n") ? count(text.split("\n").length, "line") : count(text.length, "character");
  return h(
    "div",
    "",
    h("p", "", h("span", "mono", name), h("small", "", ` ${isString ? "text" : "JSON"}, ${size}`)),
    h("pre", { tabindex: 0 }, text),
  );
}

/** @param {Ticket} ticket */
function ticketCard(ticket) {
  const { id, tool, fields, reason, principal, client, project, server, expiresAt, canRemember, denial } =
    ticket;
  /** @type {(verb: string, look: string, remember?: "once" | "hour" | "always") => HTMLElement} */
  const answer = (verb, look, remember) => {
    async function decide() {
      await act("decide_ticket", { id, remember });
      const outcome = {
        once: denial
          ? "Approved, but policy refuses it as it is now."
          : `Approved. The agent must repeat this call within ${timeLeft(expiresAt)}.`,
        hour: `For an hour, this is not asked again of ${tool}.`,
        always: `This is not asked again of ${tool}, until you revoke the grant.`,
      };
      toast(remember ? outcome[remember] : "Denied.");
    }
    return button(verb, decide, look, `${tool}, ticket ${id}`);
  };
  return h(
    "li",
    "sheet padded",
    h(
      "div",
      "actions",
      h("h2", "mono grow prose", tool),
      h("span", { class: "muted", "data-expires": expiresAt }),
    ),
    h("p", "lines", reason),
    h("div", { class: "arguments", role: "group", "aria-label": "Arguments" }, fields.map(drawArgument)),
    facts({
      Server: server,
      Client: client,
      Project: project,
      Caller: principal,
      Ticket: h("span", "mono", id),
    }),
    folded("The arguments as JSON", ticket.arguments),
    h(
      "footer",
      "",
      denial && h("p", "banner bad", `Approving would not run it. ${denial}`),
      h(
        "div",
        "actions",
        answer("Approve once", denial ? "" : "primary", "once"),
        !denial && canRemember && [answer("For an hour", "", "hour"), answer("Always", "", "always")],
        answer("Deny", "danger"),
      ),
      !denial &&
        canRemember &&
        h("small", "", "An hour and always also cover other arguments, for this caller alone."),
    ),
  );
}

/** @param {Grant} grant */
function grantRow({ id, tool, entry, destination, principal, until }) {
  const terms = `${destination ? `to ${destination}, ` : ""}${until ? `until ${dateAndTime(until * 1000)}` : "always"}`;
  const words = h(
    "div",
    "grow",
    h("b", "mono", tool),
    ` ${terms}`,
    h("p", "muted", `Answers ${entry}, for ${principal}`),
  );
  return h(
    "li",
    "item",
    words,
    button("Revoke", () => act("revoke_grant", { id }), "", `the grant for ${tool}`),
  );
}

/** @param {Mark} mark */
function markRow([tool, principal]) {
  return h(
    "li",
    "item",
    h("div", "grow", h("b", "mono", tool), h("p", "muted", `Its result was shown to ${principal}`)),
  );
}

function forget() {
  const consequence =
    "Entries that wait for such a result stop applying, in every project. An agent still has what it read.";
  confirmThen("Forget all marks?", consequence, "Forget", () => act("forget"));
}

/**
 * A list that is there only while it has something in it.
 * @template Item
 * @param {string} title
 * @param {string} meaning
 * @param {(item: Item) => Element} draw
 * @param {HTMLElement} [action]
 */
function listSection(title, meaning, draw, action) {
  const list = longList(draw);
  const top = h(
    "div",
    "padded actions",
    h("div", "grow", h("h2", "", title), h("p", "muted", meaning)),
    action,
  );
  const element = h("section", { class: "sheet", "aria-label": title, hidden: true }, top, list.element);
  /** @param {Item[]} items */
  function show(items) {
    element.hidden = items.length === 0;
    list.show(items);
  }
  return { element, show };
}

/** @returns {View} */
export function approvalsTab() {
  const list = longList(ticketCard);
  const grants = listSection("Grants", "Each is a yes that is remembered.", grantRow);
  const marks = listSection(
    "Marks",
    "Results that make an entry with “after” apply.",
    markRow,
    button("Forget all", forget),
  );
  const nothing = slot(() =>
    empty(
      "No call is waiting",
      "A call waits here when policy says to ask and its client cannot ask you itself.",
    ),
  );
  const top = heading("Approvals", "A call that you approve runs when the agent repeats it.");
  let shown = "";
  return {
    element: h(
      "div",
      "narrow",
      top,
      h("div", "stack", h("div", "tickets", list.element, nothing.element), grants.element, marks.element),
    ),
    async update({ waiting, edition }) {
      if ([edition, waiting].join() !== shown) {
        const tickets = await report("tickets");
        list.show(tickets);
        nothing.show(tickets.length === 0 || null);
      }
      shown = [edition, waiting].join();
      // The card itself is not drawn again, so that it keeps its scrolling and selection.
      for (const clock of list.element.querySelectorAll("[data-expires]")) {
        clock.textContent = `expires in ${timeLeft(Number(clock.getAttribute("data-expires")))}`;
      }
      const ledger = await report("ledger");
      grants.show(ledger.grants);
      marks.show(ledger.marks);
    },
  };
}
