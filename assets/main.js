// The frame of the console: its tabs, its banners and its theme.

import { act, follow, Refusal, refresh, state, takeToken, watchers } from "./lib/api.js";
import { h, slot, sync } from "./lib/dom.js";
import { button, causeOf, control, empty } from "./lib/widgets.js";
import { approvalsTab } from "./tabs/approvals.js";
import { logTab } from "./tabs/log.js";
import { overviewTab } from "./tabs/overview.js";
import { policyTab } from "./tabs/policy.js";
import { serversTab } from "./tabs/servers.js";
import { authTab, settingsTab } from "./tabs/settings.js";
import { toolsTab } from "./tabs/tools.js";

const TABS = Object.entries({
  Overview: overviewTab,
  Tools: toolsTab,
  Servers: serversTab,
  Policy: policyTab,
  Approvals: approvalsTab,
  Log: logTab,
  Auth: authTab,
  Settings: settingsTab,
}).map(([title, make]) => {
  const hash = `#${title.toLowerCase()}`;
  return { title, hash, view: make(), link: h("a", { href: hash }, title) };
});

const currentTab = () => TABS.find((tab) => tab.hash === location.hash.split("/")[0]) ?? TABS[0];

const main = h("main");
const banners = h("div", "banners");
const waiting = h("span", "badge");
const contact = slot((/** @type {string} */ cause) => h("p", { class: "banner bad", role: "alert" }, cause));

/** @param {{ text: string, tone: string, endsWrap?: boolean }} notice */
function banner({ text, tone, endsWrap }) {
  return h(
    "p",
    { class: `banner ${tone}`, role: tone === "bad" ? "alert" : "status" },
    h("span", "", text),
    endsWrap && button("End the wrap", () => act("end_wrap")),
  );
}

function notices() {
  const problems = state.problems.map(({ text, stopsCalls }) =>
    stopsCalls
      ? { text: `Every call is refused until this is mended. ${text}`, tone: "bad" }
      : { text, tone: "warn" },
  );
  const text = `${state.wrapped} is wrapped: clients see that server alone, behind the gate, and no meta-tools.`;
  const endsWrap = state.upstreams.some((entry) => entry.id === state.wrapped);
  return state.wrapped === null ? problems : [...problems, { text, tone: "", endsWrap }];
}

function draw() {
  const current = currentTab();
  const calls = state.waiting.length;
  for (const tab of TABS) tab.link.ariaCurrent = tab === current ? "page" : null;
  document.title = `${calls ? `(${calls}) ` : ""}${current.title} · ToolFunnel`;
  waiting.textContent = calls ? String(calls) : "";
  sync(banners, notices(), banner);
  if (main.firstChild !== current.view.element) main.replaceChildren(current.view.element);
  return current.view.update(state);
}

/** @param {unknown} failure */
function showContact(failure) {
  const isLockedOut = failure instanceof Refusal && failure.status === 401;
  if (isLockedOut && !main.querySelector(".locked")) {
    const advice = "Each start makes a new one. Run toolfunnel console, and open the link that it prints.";
    main.replaceChildren(h("div", "locked", empty("This page needs its token", advice)));
  }
  if (isLockedOut) sync(banners, [], banner);
  const isOutdated = Boolean(failure) && !isLockedOut;
  contact.show(isOutdated ? `${causeOf(failure)} What you see may be out of date.` : null);
  main.classList.toggle("outdated", isOutdated);
  if (!failure) dispatchEvent(new Event("contact"));
}

function switchTheme() {
  const { theme } = document.documentElement.dataset;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = document.documentElement.dataset.theme = isDark ? "light" : "dark";
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.select();
  search.focus();
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
TABS.find((tab) => tab.title === "Approvals")?.link.append(waiting);
document.body.append(
  h(
    "header",
    "masthead",
    h("span", "brand", h("img", { src: "icon.svg", alt: "" }), "ToolFunnel"),
    h(
      "nav",
      { "aria-label": "Tabs" },
      TABS.map((tab) => tab.link),
    ),
    control({ class: "theme", "aria-label": "Switch between light and dark" }, switchTheme),
  ),
  h("div", "banners contact", contact.element),
  banners,
  main,
);
addEventListener("keydown", focusSearch);
addEventListener("hashchange", () => {
  takeToken();
  if (state && !main.querySelector(".locked")) Promise.resolve(draw()).catch(showContact);
  else refresh();
});
takeToken();
watchers.add(draw);
follow(showContact);
