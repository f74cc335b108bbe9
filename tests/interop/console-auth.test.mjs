// The console with a real authorization server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { hands, openConsole } from "./console/page.mjs";
import { AUTH, startIssuer } from "./servers/issuer.mjs";
import { httpHost, makeHome, newClient, textOf, transportTo } from "./support.mjs";

test("a person signs in to a remote server at its issuer, and signs out", async (t) => {
  const [issuer, farHome] = [await startIssuer(t), makeHome({ files: { [AUTH]: {} } })];
  const url = await httpHost(t, farHome);
  issuer.protect(farHome, url);
  const ui = await openConsole(t, makeHome(), "Servers");
  const add = () => ui.call("far_toolfunnel_run_tool", { name: "add", args: { a: 2, b: 3 } });
  await ui.press("Paste config");
  await ui.dialog.fill({ Config: url, Name: "far" });
  await ui.dialog.press("Add");
  await ui.find("dialog", "Paste a config").waitFor({ state: "detached" });
  await ui.finish();
  await ui.sees(/^down$/);

  await ui.press("Sign in");
  const [tab] = await Promise.all([
    ui.page.context().waitForEvent("page"),
    ui.dialog.find("link", "Continue").click(),
  ]);
  await hands(tab).press("Sign in as ann");
  await hands(tab).sees("ToolFunnel is signed in");
  await tab.close();
  await ui.sees(/^connected$/);
  assert.equal(JSON.parse(textOf(await add())).sum, 5);

  await ui.press("Sign out");
  await ui.sees(/^down$/);
  assert.equal((await add()).isError, true);
});

test("auth is switched on, and rules for a subject and a scope hold for the issuer's tokens", async (t) => {
  const issuer = await startIssuer(t);
  const ui = await openConsole(t, makeHome(), "Auth");
  await ui.find("checkbox", "Require a token from HTTP clients").check();
  await ui.fill({ Issuer: issuer.url, Audience: ui.http });
  await ui.press("Save");
  await ui.sees("Saved.");
  await assert.rejects(newClient("legacy").connect(transportTo({ http: ui.http })), /unauthorized|401/i);

  await ui.tab("Policy");
  for (const [Id, Tools, label, value] of [
    ["no-uuid", "uuid", "Only these subjects", "intern"],
    ["no-echo", "echo", "Only these scopes", "guest"],
  ]) {
    await ui.press("Add rule");
    await ui.page.getByText("More").click();
    await ui.dialog.fill({ Id, Tools, Decision: "Deny", [label]: value });
    await ui.finish();
  }

  /** @type {(subject: string, scope: string) => Promise<string[]>} */
  async function refusedTo(subject, scope) {
    const headers = { authorization: `Bearer ${await issuer.token(subject, scope, ui.http)}` };
    const client = newClient("legacy");
    t.after(() => client.close());
    await client.connect(new StreamableHTTPClientTransport(new URL(ui.http), { requestInit: { headers } }));
    const refused = [];
    for (const name of ["uuid", "echo"]) {
      if ((await client.callTool({ name: "toolfunnel_run_tool", arguments: { name } })).isError)
        refused.push(name);
    }
    return refused;
  }
  assert.deepEqual(await refusedTo("agent", "mcp"), []);
  assert.deepEqual(await refusedTo("intern", "mcp"), ["uuid"]);
  assert.deepEqual(await refusedTo("agent", "mcp guest"), ["echo"]);
});
