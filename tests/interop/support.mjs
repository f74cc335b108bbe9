// What every interop check needs: scratch homes, the gateway as a process, and official clients.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @import { CallToolResult, ClientCapabilities } from "@modelcontextprotocol/client" */
/** @import { TestContext } from "node:test" */
/** @typedef {{ command: string, args: string[], env: Record<string, string> }} Launch */
/** @typedef {{ stdio: Launch } | { http: string } | { sse: string }} Address */
/** @typedef {"legacy" | "modern"} Era */

export const ERAS = /** @type {const} */ (["legacy", "modern"]);
export const REVISION = { legacy: "2025-11-25", modern: "2026-07-28" };

/** The setting that holds an upstream to one era. */
export const PIN = { legacy: { legacyPin: true }, modern: { modernOnly: true } };

/** Long enough for a loaded machine; only a hang meets it. */
const DEADLINE_MS = 60_000;
export const deadline = () => AbortSignal.timeout(DEADLINE_MS);

const scratchRoot = realpathSync(mkdtempSync(join(tmpdir(), "toolfunnel-interop-")));
process.on("exit", () => rmSync(scratchRoot, { recursive: true, force: true, maxRetries: 5 }));

/**
 * A folder that lasts as long as this process. Contents other than strings are written as JSON.
 * @param {Record<string, unknown>} files
 */
export function scratch(files = {}) {
  const folder = mkdtempSync(join(scratchRoot, "dir-"));
  for (const [name, contents] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof contents === "string" ? contents : JSON.stringify(contents));
  }
  return folder;
}

/**
 * A config home with these upstreams, hooks and other files. The gateway seeds the rest.
 * @param {{ upstreams?: object[], hooks?: object[], files?: Record<string, unknown> }} contents
 */
export function makeHome({ upstreams = [], hooks = [], files = {} } = {}) {
  return scratch({
    "mcp/expose.json": { version: 1, upstreams, expose: [] },
    "hooks/hooks.manifest.json": { version: 1, default: "allow", hooks },
    ...files,
  });
}

/**
 * A home that wraps one remote server, spoken to in one era.
 * @param {string} url
 * @param {Era} era
 */
export async function wrappingHome(url, era) {
  const home = makeHome({ upstreams: [{ id: "remote", transport: "http", url, ...PIN[era] }] });
  await run(gateway(home, "wrap", "remote"));
  return home;
}

/**
 * How to start a program with a scratch HOME and nothing of this environment but PATH.
 * @param {string} command
 * @param {string[]} args
 * @returns {Launch}
 */
export function program(command, ...args) {
  return { command, args, env: { PATH: process.env.PATH ?? "", HOME: scratch() } };
}

/**
 * How to start the gateway on a home.
 * @param {string} home
 * @param {string[]} args
 */
export function gateway(home, ...args) {
  const binary = process.env.TOOLFUNNEL_BIN;
  assert(binary, "TOOLFUNNEL_BIN is not set: start the checks with tests/interop/run");
  return program(binary, "--config-dir", home, ...args);
}

/**
 * Runs a program to its end, and rejects with its output unless it exits 0.
 * @param {Launch} launch
 */
export function run({ command, args, env }, timeout = DEADLINE_MS) {
  return promisify(execFile)(command, args, { env, timeout, maxBuffer: Infinity });
}

/**
 * Starts a program that is stopped when the test ends. Its stderr joins the test's output.
 * @param {TestContext} t
 * @param {Launch} launch
 */
export function start(t, { command, args, env }) {
  const child = spawn(command, args, { env });
  child.stderr.on("data", (chunk) => process.stderr.write(chunk));
  const exited = once(child, "exit");
  t.after(async () => {
    child.stdin.end();
    child.kill("SIGTERM");
    const insist = setTimeout(() => child.kill("SIGKILL"), 5000);
    await exited;
    clearTimeout(insist);
  });
  return child;
}

/**
 * Starts a server and gives the URL of its `listening on URL` line.
 * @param {TestContext} t
 * @param {Launch} launch
 */
export async function listening(t, launch) {
  const lines = createInterface({ input: start(t, launch).stderr });
  for await (const [line] of on(lines, "line", { close: ["close"], signal: deadline() })) {
    const url = /listening on (http:\S+)/.exec(line)?.[1];
    if (url) return url;
  }
  assert.fail(`${launch.command} ended without saying where it listens`);
}

/**
 * Starts the gateway's HTTP host on a free port and gives its `/mcp` URL.
 * @param {TestContext} t
 * @param {string} home
 */
export function httpHost(t, home) {
  return listening(t, gateway(home, "--http", "--port", "0"));
}

/**
 * The official TypeScript client, not yet connected. A modern one probes, so discovery is tested too.
 * @param {Era} era
 * @param {ClientCapabilities} capabilities
 */
export function newClient(era, capabilities = {}) {
  return new Client(
    { name: "toolfunnel-interop", version: "1.0.0" },
    { capabilities, versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" } },
  );
}

/**
 * The official transport to an address.
 * @param {Address} address
 */
export function transportTo(address) {
  if ("stdio" in address) return new StdioClientTransport(address.stdio);
  if ("sse" in address) return new SSEClientTransport(new URL(address.sse));
  return new StreamableHTTPClientTransport(new URL(address.http));
}

/**
 * The first text block of a result that must have succeeded.
 * @param {CallToolResult} result
 */
export function textOf(result) {
  const [first] = result.content;
  assert(!result.isError && first?.type === "text", `expected a text result: ${JSON.stringify(result)}`);
  return first.text;
}
