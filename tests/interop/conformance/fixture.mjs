// The server that the conformance suite's scenarios describe, on the official TypeScript SDK.
// This file has what both eras share: plain tools, resources and prompts.

import { randomBytes } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import {
  completable,
  createRequestStateCodec,
  McpServer,
  ResourceTemplate,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { say } from "../servers/kitchen.mjs";
import { addLegacyTools } from "./fixture-legacy.mjs";
import { addModernTools } from "./fixture-modern.mjs";

/** @import { ContentBlock, ToolCallback } from "@modelcontextprotocol/server" */
/** @typedef {(name: string, description: string, run: ToolCallback) => void} AddTool */

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SILENCE = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==";

/** @type {ContentBlock} */
const image = { type: "image", mimeType: "image/png", data: PIXEL };
/** @type {(text: string) => ContentBlock} */
const text = (text) => ({ type: "text", text });
/** @type {(uri: string, text: string, mimeType?: string) => ContentBlock} */
const embedded = (uri, text, mimeType = "text/plain") => ({
  type: "resource",
  resource: { uri, mimeType, text },
});
/** @param {ContentBlock[]} blocks */
const fromUser = (...blocks) => ({
  messages: blocks.map((content) => ({ role: /** @type {const} */ ("user"), content })),
});

/** @type {Record<string, ContentBlock[]>} */
const FIXED_RESULTS = {
  test_simple_text: [text("This is a simple text response for testing.")],
  test_image_content: [image],
  test_audio_content: [{ type: "audio", mimeType: "audio/wav", data: SILENCE }],
  test_embedded_resource: [embedded("test://embedded-resource", "This is an embedded resource content.")],
  test_multiple_content_types: [
    text("Multiple content types test:"),
    image,
    embedded("test://mixed-content-resource", '{"test":"data","value":123}', "application/json"),
  ],
};

const RESOURCES = {
  "static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
  "static-binary": { mimeType: "image/png", blob: PIXEL },
  "watched-resource": { mimeType: "text/plain", text: "Never changes." },
};

/** @param {AddTool} tool */
function addTools(tool) {
  for (const [name, content] of Object.entries(FIXED_RESULTS)) {
    tool(name, "Returns fixed content.", () => ({ content }));
  }
  tool("test_error_handling", "Always fails.", () => {
    throw new Error("This tool intentionally returns an error for testing");
  });
  tool("test_tool_with_progress", "Reports progress three times.", async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await mcpReq.notify({
        method: "notifications/progress",
        params: { progressToken, progress, total: 100 },
      });
      await pause(50);
    }
    return say("Done.");
  });
}

/** @param {McpServer} server */
function addResources(server) {
  for (const [name, body] of Object.entries(RESOURCES)) {
    const uri = `test://${name}`;
    server.registerResource(name, uri, { description: "Fixed content.", mimeType: body.mimeType }, () => ({
      contents: [{ uri, ...body }],
    }));
  }
  const template = new ResourceTemplate("test://template/{id}/data", { list: undefined });
  server.registerResource("template", template, { description: "Data for an id." }, (uri, { id }) => {
    const data = JSON.stringify({ id, templateTest: true, data: `Data for ID: ${id}` });
    return { contents: [{ uri: uri.href, mimeType: "application/json", text: data }] };
  });
}

/** @param {McpServer} server */
function addPrompts(server) {
  server.registerPrompt("test_simple_prompt", { description: "Fixed text." }, () =>
    fromUser(text("This is a simple prompt for testing.")),
  );
  server.registerPrompt("test_prompt_with_image", { description: "An image." }, () =>
    fromUser(image, text("Please analyze the image above.")),
  );
  const arg1 = completable(z.string(), (start) => [`${start}ed`, `${start}ing`]);
  server.registerPrompt(
    "test_prompt_with_arguments",
    { description: "Repeats its arguments.", argsSchema: z.object({ arg1, arg2: z.string() }) },
    ({ arg1, arg2 }) => fromUser(text(`Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`)),
  );
  server.registerPrompt(
    "test_prompt_with_embedded_resource",
    { description: "Embeds a resource.", argsSchema: z.object({ resourceUri: z.string() }) },
    ({ resourceUri }) =>
      fromUser(
        embedded(resourceUri, "Embedded resource content for testing."),
        text("Please process the embedded resource above."),
      ),
  );
}

const seal = createRequestStateCodec({ key: randomBytes(32) });

/** @type {import("../servers/host.mjs").Build} */
export function fixture(notify) {
  const server = new McpServer(
    { name: "conformance-fixture", version: "1.0.0" },
    { capabilities: { logging: {}, resources: { subscribe: true } }, requestState: { verify: seal.verify } },
  );
  /** @type {AddTool} */
  const tool = (name, description, run) => server.registerTool(name, { description }, run);
  addTools(tool);
  addResources(server);
  addPrompts(server);
  if (notify) addModernTools(server, tool, notify, seal);
  else addLegacyTools(server, tool);
  return server;
}
