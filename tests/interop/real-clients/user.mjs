// A person's machine: a scratch HOME with a project in it, an /etc of its own, real clients, and the gateway.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { deadline, scratch } from "../support.mjs";
import { CLIENTS } from "./clients.mjs";
import { startModel } from "./model.mjs";

/** @import { Launch } from "./clients.mjs" */
/** @import { Call } from "./model.mjs" */
/** @typedef {keyof typeof CLIENTS} ClientName */

assert.deepEqual(
  Object.keys(networkInterfaces()),
  ["lo"],
  "start this with tests/interop/run, which isolates it",
);

export class User {
  home = scratch({
    "etc/passwd": "root:x:0:0::/:/bin/sh\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "project/.keep": "",
    "tmp/.keep": "",
  });
  project = join(this.home, "project");
  /** Where the server `db` notes the tools that ran. */
  notes = join(this.project, "ran");
  /** The entry of that server. */
  db = { command: process.execPath, args: [join(import.meta.dirname, "server.mjs"), this.notes] };

  /** @param {Record<string, string>} env What the user's shell exports. `$HOME` in a value is expanded. */
  constructor(env = {}) {
    const exported = Object.entries(env).map(([name, value]) => [name, value.replace("$HOME", this.home)]);
    /** @type {Record<string, string>} */
    this.env = {
      PATH: process.env.PATH,
      HOME: this.home,
      TMPDIR: join(this.home, "tmp"),
      ...Object.fromEntries(exported),
    };
  }

  /**
   * Saves files by their paths in HOME. Contents other than strings are written as JSON.
   * @param {Record<string, unknown>} files
   */
  keeps(files) {
    for (const [name, contents] of Object.entries(files)) {
      const path = join(this.home, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, typeof contents === "string" ? contents : JSON.stringify(contents));
    }
    return this;
  }

  /**
   * `launch` as this user would start it: with nothing of this environment but PATH, and HOME's `etc` as /etc.
   * @param {Launch} launch
   * @returns {Launch}
   */
  own({ command, args, env }) {
    return {
      command: "unshare",
      args: ["--mount", "sh", "-c", 'mount --bind "$HOME/etc" /etc && exec "$0" "$@"', command, ...args],
      env: { ...this.env, ...env },
    };
  }

  /**
   * Runs a program to its end.
   * @param {Launch} launch
   */
  async run(launch, cwd = this.project) {
    const { command, args, env } = this.own(launch);
    const child = spawn(command, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"], signal: deadline() });
    const [stdout, stderr, [code]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "exit"),
    ]);
    return { code, said: stdout + stderr };
  }

  /** @param {string[]} args */
  toolfunnel(...args) {
    return this.run({ command: process.env.TOOLFUNNEL_BIN ?? "", args, env: {} });
  }

  /**
   * Does what a person does who answers "always allow" for the funnel.
   * @param {ClientName} client
   */
  trustsFunnel(client) {
    /** @type {(path: string, change: (text: string) => string) => void} */
    const edit = (path, change) => writeFileSync(path, change(readFileSync(path, "utf8")));
    /** @type {(path: string, change: (settings: any) => void) => void} */
    const editJson = (path, change) =>
      edit(path, (text) => {
        const settings = JSON.parse(text);
        change(settings);
        return JSON.stringify(settings);
      });
    if (client === "claude-code") {
      editJson(join(this.home, ".claude/settings.json"), (settings) => {
        const allow = [...(settings.permissions?.allow ?? []), "mcp__toolfunnel"];
        settings.permissions = { ...settings.permissions, allow };
      });
    } else if (client === "codex") {
      const approved = '$&\ndefault_tools_approval_mode = "approve"';
      edit(join(this.home, ".codex/config.toml"), (text) =>
        text.replace("[mcp_servers.toolfunnel]", approved),
      );
    } else if (client === "gemini") {
      editJson(join(this.env.GEMINI_CLI_HOME ?? this.home, ".gemini/settings.json"), (settings) => {
        settings.mcpServers.toolfunnel.trust = true;
      });
    }
  }

  /** The tools of `db` that the gateway's log shows as allowed. */
  async gated() {
    const lines = (await this.toolfunnel("log", "--json")).said
      .split("\n")
      .filter((line) => line.startsWith("{"));
    const allowed = lines.map((line) => JSON.parse(line)).filter((record) => record.decision === "allow");
    return [...new Set(allowed.map((record) => record.tool.replace("db_", "")))].sort();
  }

  /**
   * Runs a client whose model makes `calls`. Gives the tools of `db` that ran, and all that the model was last sent.
   * @param {ClientName} client
   * @param {Call[]} calls
   * @param {{ flags?: string[], env?: Record<string, string>, cwd?: string }} more
   */
  async session(client, calls, { flags = [], env = {}, cwd = this.project } = {}) {
    writeFileSync(this.notes, "");
    const model = await startModel(calls);
    const launch = CLIENTS[client](model.url);
    const started = { ...launch, args: [...launch.args, ...flags], env: { ...launch.env, ...env } };
    const { said } = await this.run(started, cwd).finally(model.stop);
    assert(model.requests.length > calls.length, `${client} ended before its model did:\n${said}`);
    const ran = readFileSync(this.notes, "utf8").split("\n").filter(Boolean);
    return {
      ran: [...new Set(ran)].sort(),
      seen: model.requests.at(-1) ?? "",
      requests: model.requests,
      said,
    };
  }
}
