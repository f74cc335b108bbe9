// A new user's first minute: install the program, import a Claude Code config with three real servers,
// connect the client, and make a call that the gate lets through and one that it stops.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { listening, newClient, program, scratch, textOf } from "./support.mjs";

/** @import { ExecFileOptions } from "node:child_process" */

const checkout = join(import.meta.dirname, "../..");
/** At a fixed path, so that each run's build replaces the last one's. */
const workshop = join(checkout, "target/first-minute");

/**
 * Runs a program to its end, and gives its stdout.
 * @param {string} command
 * @param {string[]} args
 * @param {ExecFileOptions} options
 */
async function output(command, args, options = { cwd: checkout }) {
  return String((await promisify(execFile)(command, args, options)).stdout);
}

/** @param {string} name */
function emptyFolder(name) {
  const folder = join(workshop, name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return folder;
}

/** Each gives the arguments by which `cargo install` finds the source. */
const SOURCES = {
  "the packaged crate": async () => {
    const folder = emptyFolder("crate");
    await output("cargo", ["package", "--no-verify", "--allow-dirty", "--locked", "--target-dir", folder]);
    const crate = readdirSync(join(folder, "package")).find((name) => name.endsWith(".crate"));
    // With the archive's own file times, cargo would take an earlier build for fresh.
    await output("tar", ["-xmf", `package/${crate}`, "--strip-components=1"], { cwd: folder });
    return ["--path", folder];
  },
  "a git URL": async () => {
    const folder = emptyFolder("repository");
    const files = await output("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    for (const file of files.split("\0").filter((file) => file && existsSync(join(checkout, file)))) {
      cpSync(join(checkout, file), join(folder, file));
    }
    const { env } = program("git");
    const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "The working tree"]]) {
      await output("git", args, { cwd: folder, env });
    }
    return ["--git", pathToFileURL(folder).href];
  },
};

/**
 * Builds on the dependencies that `cargo build` has compiled, and leaves its binary alone.
 * @param {string[]} source
 */
async function install(source) {
  const root = scratch();
  await output("cargo", ["install", ...source, "--locked", "--debug", "--root", root], {
    cwd: checkout,
    env: {
      ...process.env,
      CARGO_BUILD_BUILD_DIR: join(checkout, "target"),
      CARGO_TARGET_DIR: join(workshop, "target"),
      CARGO_INCREMENTAL: "0",
    },
  });
  return join(root, "bin/toolfunnel");
}

for (const [origin, prepare] of Object.entries(SOURCES)) {
  test(`installed from ${origin}, three commands lead from a client's config to a gated call`, async (t) => {
    const binary = await install(await prepare());
    const kitchen = program("python", join(import.meta.dirname, "servers/kitchen.py"), "http");
    const mcpServers = {
      files: { command: "mcp-server-filesystem", args: ["."] },
      everything: { command: "mcp-server-everything", env: { GREETING: `\${MY_GREETING}` } },
      kitchen: { type: "http", url: await listening(t, kitchen) },
    };
    const user = scratch({
      ".claude.json": { mcpServers },
      ".claude/settings.json": {
        permissions: {
          allow: ["mcp__files", "mcp__everything", "mcp__kitchen"],
          deny: ["mcp__files__write_file"],
        },
      },
    });
    const cwd = scratch({ "menu.txt": "Soup of the day: leek" });
    const env = { PATH: process.env.PATH ?? "", HOME: user, MY_GREETING: "Good evening" };
    /** @param {string[]} args */
    const toolfunnel = (...args) => output(binary, args, { cwd, env });
    const clientConfig = () => JSON.parse(readFileSync(join(user, ".claude.json"), "utf8"));

    await toolfunnel("import");
    await toolfunnel("connect", "claude-code", "--move");
    const status = await toolfunnel("status");
    for (const name of Object.keys(mcpServers)) assert.match(status, new RegExp(`● ${name} +\\d+ tools`));
    assert.match(await toolfunnel("check"), /0 errors, 0 warnings/);

    assert.deepEqual(Object.keys(clientConfig().mcpServers), ["toolfunnel"]);
    const { command, args } = clientConfig().mcpServers.toolfunnel;
    assert.equal(command, binary);
    const client = newClient("legacy");
    t.after(() => client.close());
    await client.connect(new StdioClientTransport({ command, args, env, cwd }));
    /** @type {(name: string, args?: object) => ReturnType<typeof client.callTool>} */
    const run = (name, args) => client.callTool({ name: "toolfunnel_run_tool", arguments: { name, args } });

    const refusal = await run("files_write_file", { path: join(cwd, "order.txt"), content: "Two bowls" });
    assert.equal(refusal.isError, true);
    assert.match(JSON.stringify(refusal.content), /denied in claude-code/);
    const menu = await run("files_read_text_file", { path: join(cwd, "menu.txt") });
    assert.equal(textOf(menu), "Soup of the day: leek");
    assert.deepEqual(readdirSync(cwd), ["menu.txt"]);
    assert.match(textOf(await run("everything_get-env")), /"GREETING": "Good evening"/);
    textOf(await run("kitchen_era"));

    // The starter home and the manual travel inside the binary.
    assert.match(textOf(await run("greet", { name: "Ada" })), /Hello/);
    const page = await client.callTool({ name: "toolfunnel_howto", arguments: { topic: "package" } });
    assert.match(textOf(page), /# Packing a home/);

    await toolfunnel("disconnect", "claude-code");
    assert.deepEqual(clientConfig(), { mcpServers });
  });
}
