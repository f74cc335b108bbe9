// The part of the fixture that needs a session: logging, subscriptions and requests to the client.

import { setTimeout as pause } from "node:timers/promises";
import { z } from "zod";
import { say } from "../servers/kitchen.mjs";

/** @import { McpServer, PrimitiveSchemaDefinition, ServerContext } from "@modelcontextprotocol/server" */
/** @typedef {Record<string, PrimitiveSchemaDefinition>} Fields */

const OPTIONS = ["option1", "option2", "option3"];
const TITLED = ["First", "Second", "Third"].map((title, index) => ({ const: `value${index + 1}`, title }));

/** @type {Record<string, Fields>} */
const FORMS = {
  test_elicitation_sep1034_defaults: {
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  },
  test_elicitation_sep1330_enums: {
    untitledSingle: { type: "string", enum: OPTIONS },
    titledSingle: { type: "string", oneOf: TITLED },
    legacyEnum: {
      type: "string",
      enum: ["opt1", "opt2", "opt3"],
      enumNames: ["Option One", "Option Two", "Option Three"],
    },
    untitledMulti: { type: "array", items: { type: "string", enum: OPTIONS } },
    titledMulti: { type: "array", items: { anyOf: TITLED } },
  },
};

/** @type {(context: ServerContext, message: string, properties: Fields, required?: string[]) => Promise<string>} */
async function elicit({ mcpReq }, message, properties, required) {
  const params = { message, requestedSchema: { type: "object", properties, required } };
  const { action, content } = await mcpReq.send({ method: "elicitation/create", params });
  return `action=${action}, content=${JSON.stringify(content)}`;
}

/**
 * @param {McpServer} server
 * @param {import("./fixture.mjs").AddTool} tool
 */
export function addLegacyTools(server, tool) {
  server.server.setRequestHandler("resources/subscribe", () => ({}));
  server.server.setRequestHandler("resources/unsubscribe", () => ({}));

  tool("test_tool_with_logging", "Logs three messages.", async ({ mcpReq }) => {
    for (const data of ["Tool execution started", "Tool processing data", "Tool execution completed"]) {
      await mcpReq.notify({ method: "notifications/message", params: { level: "info", data } });
      await pause(50);
    }
    return say("Done.");
  });

  server.registerTool(
    "test_sampling",
    { description: "Asks the client's model.", inputSchema: z.object({ prompt: z.string() }) },
    async ({ prompt }, { mcpReq }) => {
      const params = {
        messages: [{ role: "user", content: { type: "text", text: prompt } }],
        maxTokens: 100,
      };
      const { content } = await mcpReq.send({ method: "sampling/createMessage", params });
      return say(`LLM response: ${JSON.stringify(content)}`);
    },
  );

  server.registerTool(
    "test_elicitation",
    { description: "Asks the user.", inputSchema: z.object({ message: z.string() }) },
    async ({ message }, context) => {
      /** @type {Fields} */
      const fields = { username: { type: "string" }, email: { type: "string" } };
      return say(`User response: ${await elicit(context, message, fields, Object.keys(fields))}`);
    },
  );

  for (const [name, fields] of Object.entries(FORMS)) {
    tool(name, "Shows a form.", async (context) =>
      say(`Elicitation completed: ${await elicit(context, "Please fill this in.", fields)}`),
    );
  }
}
