// Every official client reaches every kind of remote server over stdio and HTTP, with progress and
// questions carried between eras and transports.

import assert from "node:assert/strict";
import { on } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { CLIENTS } from "./clients.mjs";
import { host } from "./servers/host.mjs";
import { kitchen } from "./servers/kitchen.mjs";
import {
  deadline,
  gateway,
  httpHost,
  listening,
  makeHome,
  PIN,
  program,
  REVISION,
  textOf,
} from "./support.mjs";

/** @import { TestContext } from "node:test" */
/** @import { Session } from "./clients.mjs" */
/** @import { Address, Era } from "./support.mjs" */

/**
 * Each TypeScript server speaks one era, which the gateway has to find out. The Python server speaks
 * both, so there a pin decides.
 * @param {TestContext} t
 */
async function startUpstreams(t) {
  const script = join(import.meta.dirname, "servers/kitchen.py");
  const python = await listening(t, program("python", script, "http"));
  const pythonSse = await listening(t, program("python", script, "sse"));
  return [
    { era: "modern", id: "ts-modern", transport: "http", url: await host(t, "modern", kitchen) },
    { era: "legacy", id: "ts-legacy", transport: "http", url: await host(t, "legacy", kitchen) },
    { era: "legacy", id: "ts-sse", transport: "sse", url: await host(t, "sse", kitchen) },
    { era: "legacy", id: "ts-sse-found", transport: "http", url: await host(t, "sse", kitchen) },
    { era: "modern", id: "py-modern", transport: "http", url: python, ...PIN.modern },
    { era: "legacy", id: "py-legacy", transport: "http", url: python, ...PIN.legacy },
    { era: "legacy", id: "py-sse", transport: "sse", url: pythonSse },
  ];
}

/**
 * @param {Session} session
 * @param {{ id: string, era: string }} upstream
 */
async function visit({ call, events }, { id, era }) {
  /** @type {(tool: string, args?: object) => Promise<string>} */
  const run = async (tool, args = {}) =>
    textOf(await call("toolfunnel_run_tool", { name: `${id}_${tool}`, args }));
  assert.equal(await run("era"), era);

  // The call ends only after its progress has arrived, so progress that is held back cannot pass.
  async function ringAfterThreeSteps() {
    const steps = [];
    for await (const [step] of on(events, "progress", { signal: deadline() })) {
      if (steps.push(step.join(" of ")) === 3) break;
    }
    await run("ring");
    return steps;
  }
  const [steps, boiled] = await Promise.all([ringAfterThreeSteps(), run("boil")]);
  assert.deepEqual(steps, ["1 of 3", "2 of 3", "3 of 3"]);
  assert.equal(boiled, "Boiled");

  /** @type {string[]} */
  const questions = [];
  events.removeAllListeners("question").on("question", (message) => questions.push(message));
  assert.equal(await run("order", { dish: "Soup" }), "Soup with Brötchen");
  assert.deepEqual(questions, ["What goes with Soup?"]);
}

test("official clients reach official servers through every front", async (t) => {
  const upstreams = await startUpstreams(t);
  const home = makeHome({ upstreams: upstreams.map(({ era: _, ...entry }) => entry) });
  const url = await httpHost(t, home);
  /** @type {[string, Era, Address][]} */
  const fronts = [
    ["stdio", "modern", { stdio: gateway(home) }],
    ["stdio", "legacy", { stdio: gateway(home) }],
    ["Streamable HTTP", "modern", { http: url }],
    ["Streamable HTTP", "legacy", { http: url }],
    ["HTTP+SSE", "legacy", { sse: `${url}/sse` }],
  ];

  for (const [language, connect] of CLIENTS) {
    for (const [transport, era, address] of fronts) {
      await t.test(`a ${era} ${language} client over ${transport}`, async (t) => {
        const session = await connect(t, era, address, { action: "accept", content: { side: "Brötchen" } });
        assert.equal(session.revision, REVISION[era]);
        for (const upstream of upstreams) await t.test(upstream.id, () => visit(session, upstream));
      });
    }
  }
});
