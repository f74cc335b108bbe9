// The official TypeScript and Python clients behind one face, so that each story is written once.

import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { deadline, newClient, program, start, transportTo } from "./support.mjs";

/** @import { CallToolResult, ElicitResult, Tool } from "@modelcontextprotocol/client" */
/** @import { TestContext } from "node:test" */
/** @import { Address, Era } from "./support.mjs" */

/**
 * @typedef {object} Session
 * @property {string | undefined} revision The revision that was negotiated.
 * @property {() => Promise<Tool[]>} listTools
 * @property {(name: string, args?: Record<string, unknown>) => Promise<CallToolResult>} call
 * @property {EventEmitter} events Emits `progress` with `[done, total]` and `question` with a form's message.
 */

/**
 * Connects until the test ends. A client that is given an `answer` can elicit, and replies with it.
 * @typedef {(t: TestContext, era: Era, address: Address, answer?: ElicitResult) => Promise<Session>} Connect
 */

/** @type {Connect} */
async function typescript(t, era, address, answer) {
  const events = new EventEmitter();
  const client = newClient(era, answer && { elicitation: { form: {} } });
  if (answer) {
    client.setRequestHandler("elicitation/create", ({ params }) => {
      events.emit("question", params.message);
      return answer;
    });
  }
  t.after(() => client.close());
  await client.connect(transportTo(address));
  return {
    events,
    revision: client.getNegotiatedProtocolVersion(),
    listTools: async () => (await client.listTools()).tools,
    call: (name, args = {}) =>
      client.callTool(
        { name, arguments: args },
        { onprogress: ({ progress, total }) => events.emit("progress", [progress, total]) },
      ),
  };
}

/** @type {Connect} */
async function python(t, era, address, answer) {
  const script = join(import.meta.dirname, "client.py");
  const child = start(t, program("python", script, JSON.stringify({ era, address, answer })));
  const events = new EventEmitter();
  createInterface({ input: child.stdout })
    .on("line", (line) => events.emit(.../** @type {[string, unknown]} */ (JSON.parse(line))))
    .on("close", () => events.emit("close"));

  /** @param {string} event */
  async function next(event) {
    for await (const [value] of on(events, event, { close: ["close"], signal: deadline() })) return value;
    assert.fail("the Python client ended");
  }

  let requests = 0;
  /** @param {object} request */
  async function ask(request) {
    const id = `reply ${++requests}`;
    child.stdin.write(`${JSON.stringify({ id, ...request })}\n`);
    const { result, error } = await next(id);
    assert.ifError(error);
    return result;
  }

  return {
    events,
    revision: await next("connected"),
    listTools: async () => (await ask({})).tools,
    call: (name, args = {}) => ask({ name, args }),
  };
}

export const CLIENTS = Object.entries({ TypeScript: typescript, Python: python });
