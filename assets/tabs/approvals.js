// The Approvals tab: the calls that wait for a person.

import { act, report } from "../lib/api.js";
import { h, longList, slot } from "../lib/dom.js";
import { button, empty, facts, heading, toast } from "../lib/widgets.js";

/** @import { View } from "../lib/types.js" */

/** @param {{ id: string, tool: string, arguments: string, reason: string, principal: string, issuedAt: number }} ticket */
function ticketCard({ id, tool, arguments: exactArguments, reason, principal, issuedAt }) {
  /** @param {boolean} approve */
  const decide = (approve) => async () => {
    await act("decide_ticket", { id, approve });
    toast(approve ? `Approved. The agent's repeat of this call to ${tool} will run, once.` : "Denied.");
  };
  const time = new Date(issuedAt * 1000).toLocaleTimeString("en-GB");
  return h(
    "li",
    "sheet padded",
    h("div", "actions", h("h2", "mono grow", tool), h("span", "muted", `since ${time}`)),
    facts({ Reason: reason, Caller: principal, Ticket: h("span", "mono", id) }),
    h("pre", { class: "whole", "aria-label": "Arguments" }, exactArguments),
    h(
      "div",
      "actions",
      button("Approve", decide(true), "primary", `${tool}, ticket ${id}`),
      button("Deny", decide(false), "danger", `${tool}, ticket ${id}`),
    ),
  );
}

/** @returns {View} */
export function approvalsTab() {
  const list = longList(ticketCard);
  const nothing = slot(() =>
    empty(
      "No call is waiting",
      "A call waits here when policy says to ask and its client cannot ask you itself.",
      h("a", { class: "button", href: "#policy" }, "Write an ask rule"),
    ),
  );
  const top = heading(
    "Approvals",
    "An approval is for these exact arguments. It works once, within ten minutes.",
  );
  let shown = "";
  return {
    element: h("div", "narrow tickets", top, list.element, nothing.element),
    async update({ waiting }) {
      nothing.show(waiting.length === 0 || null);
      if (waiting.join() === shown) return;
      list.show(await report("tickets"));
      shown = waiting.join();
    },
  };
}
