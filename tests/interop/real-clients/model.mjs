// A model on loopback that makes the tool calls it is given, one a turn, in the API of whichever client asks.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** @import { AddressInfo } from "node:net" */
/** @typedef {{ server: string, tool: string, args?: object }} Call */
/** @typedef {(call: Call | undefined, id: string, body: string) => Record<string, unknown>[]} Api */

/**
 * A call of an upstream's tool through the funnel.
 * @param {Call} call
 * @returns {Call}
 */
export function throughFunnel({ server, tool, args = {} }) {
  return { server: "toolfunnel", tool: "toolfunnel_run_tool", args: { name: `${server}_${tool}`, args } };
}

/** @type {Api} */
function messages(call, id, body) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = {
    id,
    type: "message",
    role: "assistant",
    model: JSON.parse(body).model,
    content: [],
    usage,
  };
  // opencode speaks this API too, and names tools in its own way.
  const name = body.includes("opencode")
    ? `${call?.server}_${call?.tool}`
    : `mcp__${call?.server}__${call?.tool}`;
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id: `toolu_${id}`, name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call.args ?? {}) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "Done." },
      ];
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

/** @type {Api} */
function responses(call, id) {
  const input = `text(await tools.mcp__${call?.server}__${call?.tool}(${JSON.stringify(call?.args ?? {})}))`;
  const item = call
    ? { type: "custom_tool_call", call_id: id, namespace: "functions", name: "exec", input }
    : { type: "message", role: "assistant", id, content: [{ type: "output_text", text: "Done." }] };
  return [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id } },
  ];
}

/** @type {Api} */
function generateContent(call) {
  const part = call
    ? { functionCall: { name: `mcp_${call.server}_${call.tool}`, args: call.args ?? {} } }
    : { text: "Done." };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

/** @type {[RegExp, Api][]} */
const APIS = [
  [/\/messages(\?|$)/, messages],
  [/\/responses$/, responses],
  [/:streamGenerateContent/, generateContent],
];

/**
 * Starts the model. `requests` fills with the body of each turn, which holds the results so far.
 * @param {Call[]} calls
 */
export async function startModel(calls) {
  /** @type {string[]} */
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const api = APIS.find(([path]) => path.test(request.url ?? ""))?.[1];
    if (!api || request.method !== "POST") return response.writeHead(404).end();
    // A request for a title or the like offers no tools or, from Codex, asks for a format.
    const isTurn = api === responses ? !JSON.parse(body).text?.format : body.includes('"tools":[{');
    const call = isTurn ? calls[requests.push(body) - 1] : undefined;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of api(call, `turn${requests.length}`, body)) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  return { url, requests, stop: () => server.close().closeAllConnections() };
}
