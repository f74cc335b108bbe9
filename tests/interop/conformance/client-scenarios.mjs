// What the driver does in each client scenario, and how many checks that must pass.

import assert from "node:assert/strict";

/** @import { Client } from "@modelcontextprotocol/client" */
/** @import { Era } from "../support.mjs" */
/** @typedef {Record<string, any>} Context What the suite hands to the driver: credentials, or calls to make. */

/**
 * @typedef {object} Scenario
 * @property {Partial<Record<Era, number>>} checks The eras it runs in, with the least checks to pass.
 * @property {(client: Client, context: Context) => Promise<unknown>} work
 */

/** @type {(client: Client, name: string, args?: Record<string, unknown>) => Promise<void>} */
async function call(client, name, args = {}) {
  const result = await client.callTool({ name, arguments: args });
  assert(!result.isError, `${name} failed: ${JSON.stringify(result)}`);
}

/** @param {Client} client */
async function callEveryTool(client) {
  for (const { name } of (await client.listTools()).tools) await call(client, name);
}

/** @type {Record<string, Scenario>} */
export const CLIENT_SCENARIOS = {
  initialize: { checks: { legacy: 1 }, work: (client) => client.listTools() },
  tools_call: {
    checks: { legacy: 1, modern: 1 },
    work: (client) => call(client, "add_numbers", { a: 2, b: 3 }),
  },
  "elicitation-sep1034-client-defaults": { checks: { legacy: 5 }, work: callEveryTool },
  // Only a reconnection that comes too early fails, so a slow machine does no harm.
  "sse-retry": { checks: { legacy: 3 }, work: callEveryTool },
  "request-metadata": { checks: { modern: 8 }, work: (client) => call(client, "anything") },
  "sep-2322-client-request-state": {
    checks: { modern: 5 },
    async work(client) {
      const { tools } = await client.listTools();
      const calls = tools.map(({ name }) => call(client, name));
      // One result lacks `resultType`. The SDK refuses it, so that call succeeds only if a gateway adds it.
      await (process.env.INTEROP_DIRECT ? Promise.allSettled(calls) : Promise.all(calls));
    },
  },
  "http-standard-headers": {
    checks: { modern: 9 },
    async work(client) {
      await callEveryTool(client);
      for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
      for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
    },
  },
  "http-custom-headers": {
    checks: { modern: 18 },
    async work(client, { toolCalls }) {
      await client.listTools();
      for (const { name, arguments: args } of toolCalls) await call(client, name, args);
    },
  },
  // A tool that should have been dropped from the list gets called, and the suite sees it.
  "http-invalid-tool-headers": { checks: { modern: 12 }, work: callEveryTool },
  "json-schema-ref-no-deref": { checks: { modern: 1 }, work: (client) => client.listTools() },
  "json-schema-2020-12-preservation": {
    checks: { legacy: 8, modern: 8 },
    async work(client) {
      const { tools } = await client.listTools();
      const schema = tools.find(({ name }) => name === "json_schema_2020_12_tool")?.inputSchema;
      await call(client, "json_schema_echo", { schema });
    },
  },
};
