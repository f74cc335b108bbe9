// A wrap is invisible: one conversation with the published `server-everything`, held directly and
// through `toolfunnel -- COMMAND`, brings the same messages.

import assert from "node:assert/strict";
import { on } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { deadline, gateway, makeHome, program, REVISION, start } from "./support.mjs";

/** @import { TestContext } from "node:test" */
/** @typedef {[method: string, params?: Record<string, unknown>]} Request */
/** @typedef {{ id?: unknown, method?: string, params?: { data?: unknown }, result?: { isError?: boolean } }} Message */

const SERVER = /** @type {const} */ (["mcp-server-everything", "stdio"]);
const DOCUMENT = "demo://resource/static/document/architecture.md";

/** @type {(name: string, args?: object, more?: object) => Request} */
const call = (name, args = {}, more = {}) => ["tools/call", { name, arguments: args, ...more }];

/** @type {Request[]} */
const SUCCEEDING = [
  [
    "initialize",
    {
      protocolVersion: REVISION.legacy,
      clientInfo: { name: "toolfunnel-interop", version: "1.0.0" },
      capabilities: { elicitation: { form: {}, url: {} }, roots: { listChanged: true }, sampling: {} },
    },
  ],
  ["ping"],
  ["logging/setLevel", { level: "debug" }],
  ["tools/list"],
  call("echo", { message: 'é漢🙂 "quoted"\n' }),
  call("get-sum", { a: 0.1, b: 2e21 }),
  call("get-tiny-image"),
  call("get-annotated-message", { messageType: "error", includeImage: true }),
  call("get-resource-links", { count: 2 }),
  call("get-resource-reference", { resourceType: "Text", resourceId: 7 }),
  call("get-structured-content", { location: "Chicago" }),
  call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, { _meta: { progressToken: "mine" } }),
  call("trigger-sampling-request", { prompt: "Name a soup." }),
  call("trigger-elicitation-request"),
  call("get-roots-list"),
  ["prompts/list"],
  ["prompts/get", { name: "simple-prompt" }],
  ["prompts/get", { name: "args-prompt", arguments: { city: "Köln" } }],
  [
    "completion/complete",
    { ref: { type: "ref/prompt", name: "completable-prompt" }, argument: { name: "department", value: "S" } },
  ],
  ["resources/list"],
  ["resources/templates/list"],
  ["resources/read", { uri: DOCUMENT }],
  ["resources/read", { uri: "demo://resource/dynamic/text/3" }],
  ["resources/subscribe", { uri: DOCUMENT }],
  ["resources/unsubscribe", { uri: DOCUMENT }],
];

/** @type {Request[]} */
const FAILING = [
  call("get-sum", { a: "one" }),
  call("no-such-tool"),
  ["prompts/get", { name: "no-such-prompt" }],
  ["resources/read", { uri: "demo://no-such-resource" }],
  ["no/such-method"],
];

/** @type {Record<string, object>} */
const ANSWERS = {
  "elicitation/create": { action: "accept", content: { name: "Guest", check: true } },
  "roots/list": { roots: [{ uri: "file:///srv/project", name: "project" }] },
  "sampling/createMessage": { role: "assistant", model: "none", content: { type: "text", text: "Leek." } },
};

/**
 * What the server sends after the handshake by its own clock, and so at no fixed place in the conversation.
 * @param {Message} message
 */
function isUntimed({ method, params }) {
  return (
    method === "notifications/tools/list_changed" ||
    method === "roots/list" ||
    String(params?.data).startsWith("Roots updated")
  );
}

/**
 * Gives a function that sends a request and collects every message up to its response.
 * @param {TestContext} t
 * @param {import("./support.mjs").Launch} launch
 */
function converse(t, launch) {
  const child = start(t, launch);
  const lines = on(createInterface({ input: child.stdout }), "line", {
    close: ["close"],
    signal: deadline(),
  });
  /** @param {object} message */
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let id = 0;

  return async (/** @type {Request} */ [method, params]) => {
    send({ id: ++id, method, params });
    /** @type {Message[]} */
    const heard = [];
    for (;;) {
      const { done, value } = await lines.next();
      assert(!done, `${launch.command} ended during ${method}`);
      /** @type {Message} */
      const message = JSON.parse(value[0].replaceAll(/\d+:\d\d:\d\d\s[AP]M/g, "(time of day)"));
      if (message.method && "id" in message) {
        send({ id: message.id, result: ANSWERS[message.method] });
        message.id = "(the sender's choice)";
      }
      if (!isUntimed(message)) heard.push(message);
      if (!message.method) break;
    }
    if (method === "initialize") send({ method: "notifications/initialized" });
    return heard;
  };
}

test("the wrapped server-everything says what the direct one says", async (t) => {
  const direct = converse(t, program(...SERVER));
  const wrapped = converse(t, gateway(makeHome(), "--", ...SERVER));

  for (const request of [...SUCCEEDING, ...FAILING]) {
    const [method, params] = request;
    await t.test(`${method} ${params?.name ?? params?.uri ?? ""}`.trim(), async () => {
      const [expected, actual] = await Promise.all([direct(request), wrapped(request)]);
      const result = expected.at(-1)?.result;
      assert.equal(!result || result.isError === true, FAILING.includes(request), JSON.stringify(expected));
      assert.deepEqual(actual, expected);
    });
  }
});
