// The console in a real browser, beside an official client of the same gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { on } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { deadline, gateway, newClient, program, start, transportTo } from "../support.mjs";

/** @import { TestContext } from "node:test" */
/** @import { Launch } from "../support.mjs" */
/** @import { Locator, Page } from "playwright-core" */

const browser = await chromium.launch({
  executablePath: execFileSync("which", [process.env.CHROMIUM ?? "chromium"], { encoding: "utf8" }).trim(),
  env: program("chromium").env,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * What a person can do within a page or a part of it, by the names that a screen reader would give.
 * @param {Page | Locator} scope
 */
export function hands(scope) {
  /** @type {(role: Parameters<Page["getByRole"]>[0], name: string | RegExp) => Locator} */
  const find = (role, name) => scope.getByRole(role, { name, exact: true });
  return {
    find,
    press: (/** @type {string | RegExp} */ name) => find("button", name).click(),
    sees: (/** @type {string | RegExp} */ words) => scope.getByText(words).first().waitFor(),
    /** @type {(name: string, checked: boolean) => Promise<void>} */
    async flip(name, checked) {
      await scope.getByRole("switch", { name, exact: true, checked: !checked }).click();
      await scope.getByRole("switch", { name, exact: true, checked }).waitFor();
    },
    /** @param {Record<string, string>} values By label. A choice is given by its words. */
    async fill(values) {
      for (const [label, value] of Object.entries(values)) {
        const field = find("textbox", label).or(find("combobox", label));
        const isChoice = await field.evaluate((element) => element.tagName === "SELECT");
        await (isChoice ? field.selectOption({ label: value }) : field.fill(value));
      }
    },
  };
}

/**
 * Starts a gateway with its console and its HTTP host.
 * @param {TestContext} t
 * @param {Launch} launch
 */
export async function startConsole(t, launch) {
  const child = start(t, { ...launch, args: [...launch.args, "--http", "--port", "0", "--ui"] });
  const urls = [];
  for await (const [line] of on(createInterface({ input: child.stderr }), "line", {
    close: ["close"],
    signal: deadline(),
  })) {
    urls.push(...(/listening on (http:\S+)/.exec(line)?.slice(1) ?? []));
    if (urls.length === 2) break;
  }
  const [http, link] = urls;
  return { child, http, link };
}

/**
 * Starts a gateway with its console, and opens the link that it prints. Any error in the page fails the test.
 * @param {TestContext} t
 * @param {string} home
 * @param {string} firstTab
 */
export async function openConsole(t, home, firstTab, launch = gateway(home)) {
  writeFileSync(join(home, "toolfunnel.json"), '{"uiPort": 0}');
  const context = await browser.newContext();
  t.after(() => context.close());
  const { child, http, link } = await startConsole(t, launch);
  const client = newClient("legacy");
  await client.connect(transportTo({ http }));
  t.after(() => client.close());

  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  /** @type {string[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()),
  );
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(link);

  const dialog = hands(page.getByRole("dialog").last());
  /** @param {string} name */
  async function tab(name) {
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
  }
  await tab(firstTab);
  /** @param {string} file */
  const read = (file) => readFileSync(join(home, file), "utf8");
  return {
    ...hands(page),
    child,
    http,
    page,
    dialog,
    client,
    link,
    tab,
    /** Presses the button that ends the top dialog, and waits until it has. */
    async finish(/** @type {string | RegExp} */ verb = "Save") {
      const top = page.getByRole("dialog").nth((await page.getByRole("dialog").count()) - 1);
      await hands(top).press(verb);
      await top.waitFor({ state: "detached" });
    },
    /** @type {(name: string, args?: object) => ReturnType<typeof client.callTool>} */
    call: (name, args = {}) => client.callTool({ name: "toolfunnel_run_tool", arguments: { name, args } }),
    listed: async () =>
      (await client.listTools(undefined, { cacheMode: "bypass" })).tools.map((tool) => tool.name),
    read,
    /** @type {(file: string, change: (contents: any) => unknown) => void} As another person's editor would. */
    editElsewhere(file, change) {
      const contents = JSON.parse(read(file));
      change(contents);
      writeFileSync(join(home, file), JSON.stringify(contents));
    },
  };
}

export const [MANIFEST, EXPOSE] = ["hooks/hooks.manifest.json", "mcp/expose.json"];

/** @type {(id: string, fields: object) => object} */
export const rule = (id, fields) => ({ id, event: "PreToolUse", type: "rule", ...fields });
