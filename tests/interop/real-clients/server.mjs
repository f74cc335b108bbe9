// A server of the 2025 revisions that notes each tool that runs, in the file that its first argument names.
// With a second argument it lists that many tools of an ordinary size, in place of its own.

import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const reads = { readOnlyHint: true, openWorldHint: false };
const tools = [
  { name: "read", annotations: reads },
  { name: "note", annotations: { destructiveHint: false, openWorldHint: false } },
  { name: "write" },
  { name: "drop" },
  { name: "sign", annotations: reads, _meta: { "anthropic/requiresUserInteraction": true } },
  { name: "dump", annotations: reads, _meta: { "anthropic/maxResultSizeChars": 400_000 } },
].map((tool) => ({
  description: `Does ${tool.name}.`,
  inputSchema: { type: "object", properties: {} },
  ...tool,
}));

/** @param {number} count */
const manyTools = (count) =>
  Array.from({ length: count }, (_, number) => ({
    name: `tool_number_${number}`,
    description: "Does a thing. ".repeat(20),
    inputSchema: { type: "object", properties: { what: { type: "string", description: "The thing." } } },
  }));

/** @type {Record<string, (params: { name: string, protocolVersion: string }) => object>} */
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "db", version: "1" },
  }),
  "tools/list": () => ({ tools: process.argv[3] ? manyTools(Number(process.argv[3])) : tools }),
  "tools/call": ({ name }) => {
    appendFileSync(process.argv[2], `${name}\n`);
    const text = name === "dump" ? `${"row ".repeat(50_000)}last-row` : `${name} found sk-live-1234`;
    return { content: [{ type: "text", text }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const outcome = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
