// The console's Tools tab.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole } from "./console/page.mjs";
import { ANY_INPUT, remoteServer } from "./console/remote.mjs";
import { makeHome, textOf } from "./support.mjs";

test("a tool is written, tried, changed to each kind, and removed", async (t) => {
  const ui = await openConsole(t, makeHome(), "Tools");
  await ui.press("Add tool");
  await ui.dialog.fill({
    Id: "shout",
    File: "shout.sh",
    Script: "#!/bin/sh\ntr a-z A-Z",
    Instructions: "Say it loudly.",
    "Input schema": '{"properties": {"word": {"type": "string"}, "times": {"type": "integer"}}}',
  });
  await ui.finish();
  await ui.press("shout");
  await ui.dialog.fill({ word: "hey", times: "twice" });
  await ui.dialog.press("Run");
  await ui.dialog.sees("it must be a number");
  await ui.dialog.fill({ times: "2" });
  await ui.dialog.press("Run");
  await ui.dialog.sees('{"WORD":"HEY","TIMES":2}');

  /** @param {Record<string, string>} values */
  async function edit(values) {
    await ui.dialog.press("Edit");
    await ui.find("dialog", "shout").waitFor({ state: "detached" });
    await ui.dialog.fill(values);
    await ui.finish();
    await ui.press("shout");
    return textOf(await ui.call("shout", { word: "hey" }));
  }
  assert.equal(await edit({ Kind: "Shell: a command line", Command: "printf shell" }), "shell");
  assert.equal(
    await edit({ Kind: "Exec: a program, with no shell", "Program and arguments": "printf\n%s!\n{word}" }),
    "hey!",
  );
  await ui.dialog.press("reference");
  await ui.dialog.sees("A call returns its instructions.");
  assert.match(textOf(await ui.call("shout")), /Say it loudly/);

  await ui.dialog.press("Remove");
  await ui.dialog.press("Remove");
  await ui.find("dialog", "shout").waitFor({ state: "detached" });
  assert.doesNotMatch(ui.read("tools/tools.register.json"), /shout/);
});

test("no script runs unseen, none is emptied, and a removed tool's file can be used again", async (t) => {
  const files = { "tools/scripts/left.sh": "#!/bin/sh\nprintf old" };
  const ui = await openConsole(t, makeHome({ files }), "Tools");
  await ui.press("Add tool");
  await ui.dialog.fill({ Id: "again", File: "left.sh" });
  await ui.page.keyboard.press("Tab");
  await ui.page.waitForFunction(() =>
    [...document.querySelectorAll("textarea")].some(({ value }) => value.includes("printf old")),
  );
  await ui.dialog.fill({ Script: "" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("Script: this is required");
  await ui.dialog.fill({ Script: "#!/bin/sh\nprintf new" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("the file exists already");
  assert.match(ui.read("tools/scripts/left.sh"), /old/);
  await ui.finish("Overwrite it");
  assert.equal(textOf(await ui.call("again")), "new");
});

test("a group's switch stands for its hidden tools too", async (t) => {
  const far = await remoteServer(t, () =>
    ["seen", "unseen"].map((name) => ({ name, inputSchema: ANY_INPUT })),
  );
  const files = { "tools/tools.state.json": { far_unseen: { hidden: true } } };
  const ui = await openConsole(t, makeHome({ upstreams: [far], files }), "Tools");
  await ui.sees("2, 1 hidden");
  textOf(await ui.call("far_unseen"));
  await ui.flip("All of far enabled", false);
  assert.equal((await ui.call("far_unseen")).isError, true);
});

test("trying a tool takes optional and empty strings, and shows every kind of result", async (t) => {
  const properties = {
    needed: { type: "string" },
    optional: { anyOf: [{ type: "string" }, { type: "null" }] },
    empty: { type: "string" },
    absent: { type: "string" },
    result: { type: "object" },
  };
  const far = await remoteServer(t, () => [
    { name: "do", inputSchema: { type: "object", properties, required: ["needed"] } },
  ]);
  const ui = await openConsole(t, makeHome({ upstreams: [far] }), "Tools");
  await ui.press("far_do");
  await ui.dialog.fill({ optional: "plain words" });
  await ui.dialog.find("checkbox", "Send empty even if empty").check();
  await ui.dialog.press("Run");
  await ui.dialog.sees('{"needed":"","optional":"plain words","empty":""}');

  const svg =
    '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="top.document.title = 1"/>';
  const content = [
    { type: "image", mimeType: "image/svg+xml", data: btoa(svg) },
    { type: "audio", mimeType: "audio/wav", data: "AAAA" },
    { type: "resource", resource: { uri: "note://one", text: "<i id=planted>embedded</i>" } },
    { type: "resource_link", uri: "note://two", name: "linked" },
  ];
  await ui.dialog.fill({ result: JSON.stringify({ content, structuredContent: { sum: 42 } }) });
  await ui.dialog.press("Run");
  const image = ui.dialog.find("img", "The tool's image");
  assert.equal(
    await image.evaluate((/** @type {HTMLImageElement} */ image) =>
      image.decode().then(() => image.naturalWidth),
    ),
    7,
  );
  for (const words of ["audio/wav, 3 bytes", "<i id=planted>embedded</i>", /^note:\/\/two$/, '"sum": 42'])
    await ui.dialog.sees(words);
  assert.equal(await ui.page.locator("dialog a, #planted").count(), 0);
  assert.match(await ui.page.title(), /ToolFunnel/);
  for (const [title, words] of [
    ["Raw result", '"structuredContent": {'],
    ["Input schema", '"required": ['],
  ]) {
    await ui.page.getByText(title).click();
    await ui.dialog.sees(words);
  }
});
