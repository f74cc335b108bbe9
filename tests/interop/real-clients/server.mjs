// A server of the 2025 revisions that notes each tool that runs, in the file that its argument names.

import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const reads = { readOnlyHint: true, openWorldHint: false };
const tools = [
  { name: "read", annotations: reads },
  { name: "peek", annotations: reads },
  { name: "write" },
  { name: "drop" },
  { name: "sign", annotations: reads, _meta: { "anthropic/requiresUserInteraction": true } },
  { name: "dump", annotations: reads, _meta: { "anthropic/maxResultSizeChars": 400_000 } },
].map((tool) => ({
  description: `Does ${tool.name}.`,
  inputSchema: { type: "object", properties: {} },
  ...tool,
}));

/** @type {Record<string, (params: { name: string, protocolVersion: string }) => object>} */
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "db", version: "1" },
  }),
  "tools/list": () => ({ tools }),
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
