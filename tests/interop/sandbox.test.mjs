// The published servers work confined with no settings, however they are launched, and keep their data.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { gateway, makeHome, newClient, scratch, textOf } from "./support.mjs";

/** @typedef {(tool: string, args?: Record<string, unknown>) => Promise<string>} Call */
/** @typedef {{ folder: string, project: string, env: Record<string, string> }} User */
/** @typedef {{ command: string, args: string[], env?: Record<string, string>, sandbox?: unknown }} Entry */
/**
 * @typedef {object} Server
 * @property {string} name
 * @property {string[]} packages The last is the server's own.
 * @property {(user: User) => string[]} [args]
 * @property {(call: Call, user: User) => Promise<unknown>} check
 */

const INSTALL_MS = 300_000;
const MEMORY = "@modelcontextprotocol/server-memory@2026.8.31";

const site = createServer((_, response) => response.setHeader("Content-Type", "text/plain").end("a page"));
await once(site.listen(0, "127.0.0.1").unref(), "listening");
const siteHost = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}`;

/** @param {string} name */
const remember = (name) => ({ entities: [{ name, entityType: "note", observations: [] }] });

/** @type {Server[]} */
const NODE_SERVERS = [
  {
    name: "filesystem",
    packages: ["@modelcontextprotocol/server-filesystem@2026.8.31"],
    args: ({ folder }) => [join(folder, "docs")],
    async check(call, { folder }) {
      await call("write_file", { path: join(folder, "docs/new.txt"), content: "written" });
      assert.equal(readFileSync(join(folder, "docs/new.txt"), "utf8"), "written");
    },
  },
  {
    name: "memory",
    packages: [MEMORY],
    async check(call) {
      await call("create_entities", remember("tea"));
      assert.match(await call("read_graph"), /tea/);
    },
  },
  {
    name: "everything",
    packages: ["@modelcontextprotocol/server-everything@2026.8.31"],
    check: async (call) => assert.match(await call("echo", { message: "hi" }), /hi/),
  },
];

/** @type {Server} */
const FETCH = {
  name: "fetch",
  packages: ["mcp-server-fetch==2026.10.24"],
  args: () => ["--ignore-robots-txt", "--allow-private-ips"],
  check: async (call) => assert.match(await call("fetch", { url: `http://${siteHost}/` }), /a page/),
};

/** @type {Server} */
const TIME = {
  name: "time",
  packages: ["mcp-server-time==2026.10.19"],
  check: async (call) => assert.match(await call("get_current_time", { timezone: "Asia/Tokyo" }), /\+09:00/),
};

/** @type {Server[]} */
const PYTHON_SERVERS = [
  {
    name: "git",
    packages: ["mcp-server-git==2026.10.19"],
    async check(call, user) {
      const name = `file-${readdirSync(user.project).length}`;
      sh(user, `git init --quiet && touch ${name}`);
      await call("git_add", { repo_path: user.project, files: [name] });
      await call("git_commit", { repo_path: user.project, message: name });
      assert.equal(sh(user, "git log -1 --format='%s by %ae'"), `${name} by user@example.com`);
    },
  },
  FETCH,
  TIME,
  {
    name: "sqlite",
    packages: ["mcp==1.26.0", "mcp-server-sqlite==2025.4.25"],
    args: ({ folder }) => ["--db-path", join(folder, "docs/notes.db")],
    async check(call) {
      await call("create_table", { query: "CREATE TABLE IF NOT EXISTS notes (text)" });
      await call("write_query", { query: "INSERT INTO notes VALUES ('tea')" });
      assert.match(await call("read_query", { query: "SELECT * FROM notes" }), /tea/);
    },
  },
];

/** @returns {User} */
function newUser() {
  const files = {
    ".gitconfig": "[user]\nname = User\nemail = user@example.com\n",
    "docs/a": "",
    "project/a": "",
  };
  const folder = scratch(files);
  const passed = Object.entries(process.env).filter(([name]) =>
    /^(PATH|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS|npm_config_registry|UV_\w*INDEX\w*|https?_proxy)$/i.test(name),
  );
  const env = /** @type {Record<string, string>} */ (Object.fromEntries(passed));
  // The interop folder has some of these servers, and the `python3` of a version manager belongs to another user.
  const path = (env.PATH ?? "").split(":").filter((bin) => !/node_modules|shims/.test(bin));
  return { folder, project: join(folder, "project"), env: { ...env, PATH: path.join(":"), HOME: folder } };
}

/**
 * @param {User} user
 * @param {string} line
 */
function sh({ project, env }, line) {
  return execFileSync("sh", ["-c", line], {
    cwd: project,
    env,
    encoding: "utf8",
    timeout: INSTALL_MS,
  }).trim();
}

/**
 * Starts a gateway around one server, checks that the kernel confines it as asked, and uses it.
 * @param {User} user
 * @param {Entry} entry
 * @param {(call: Call, user: User) => Promise<unknown>} use
 */
async function session(user, entry, use) {
  const home = join(user.folder, ".config/toolfunnel");
  const upstream = {
    id: "s",
    inheritEnv: ["OPENSSL_CONF"],
    cwd: user.project,
    sandbox: true,
    startTimeoutMs: INSTALL_MS,
    ...entry,
  };
  cpSync(
    makeHome({ upstreams: [upstream], files: { "tools/tools.state.json": { passthrough: "s" } } }),
    home,
    { recursive: true },
  );
  const transport = new StdioClientTransport({ ...gateway(home), env: user.env, cwd: user.project });
  const client = newClient("legacy");
  try {
    await client.connect(transport, { timeout: INSTALL_MS });
    await client.listTools(undefined, { timeout: INSTALL_MS });
    const children = sh(user, `cat /proc/${transport.pid}/task/*/children`).split(/\s+/);
    const hasFilter = (/** @type {unknown} */ pid) =>
      /Seccomp_filters:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
    assert.equal(
      children.some((pid) => hasFilter(pid) !== hasFilter(transport.pid)),
      upstream.sandbox !== false,
    );
    await use(async (name, args = {}) => textOf(await client.callTool({ name, arguments: args })), user);
  } finally {
    await client.close();
  }
}

/**
 * @param {Server} server
 * @param {User} user
 * @returns {Entry}
 */
function byUvx({ packages, args }, user) {
  const others = packages.slice(0, -1).flatMap((name) => ["--with", name]);
  return { command: "uvx", args: [...others, ...packages.slice(-1), ...(args?.(user) ?? [])] };
}

for (const { name, packages, args = () => [], check } of NODE_SERVERS) {
  test(`${name}: by npx with a cold and a warm cache, and directly`, async () => {
    const user = newUser();
    const byNpx = { command: "npx", args: ["-y", ...packages, ...args(user)] };
    await session(user, byNpx, check);
    await session(user, byNpx, check);
    assert(!existsSync(join(user.folder, ".npm")));
    sh(user, `npm install --global --silent --prefix ~/.npm-global ${packages}`);
    await session(
      user,
      { command: join(user.folder, `.npm-global/bin/mcp-server-${name}`), args: args(user) },
      check,
    );
  });
}

for (const server of PYTHON_SERVERS) {
  test(`${server.name}: by uvx with a cold and a warm cache, and directly`, async () => {
    const user = newUser();
    await session(user, byUvx(server, user), server.check);
    await session(user, byUvx(server, user), server.check);
    assert(!existsSync(join(user.folder, ".cache")));
    sh(user, `uv tool install --quiet ${byUvx({ ...server, args: () => [] }, user).args.join(" ")}`);
    const command = join(user.folder, `.local/bin/mcp-server-${server.name}`);
    await session(user, { command, args: server.args?.(user) ?? [] }, server.check);
  });
}

test("the memory server keeps the data that it had, wherever that is", async () => {
  const user = newUser();
  const byNpx = { command: "npx", args: ["-y", MEMORY] };
  for (const entry of [
    byNpx,
    { ...byNpx, env: { MEMORY_FILE_PATH: join(user.folder, "docs/memory.json") } },
  ]) {
    await session(user, { ...entry, sandbox: false }, (call) => call("create_entities", remember("before")));
    await session(user, entry, async (call) => {
      assert.match(await call("read_graph"), /before/);
      await call("create_entities", remember("confined"));
    });
    await session(user, { ...entry, sandbox: false }, async (call) =>
      assert.match(await call("read_graph"), /confined/),
    );
  }
});

test("Node, uv and Python that are installed in the user's folder", async () => {
  const user = newUser();
  const [node, python] = [".nvm/versions/node/v22", "apps/python"].map((path) => join(user.folder, path));
  mkdirSync(join(node, "bin"), { recursive: true });
  const nodePrefix = join(realpathSync(process.execPath), "../..");
  // A Node from conda has its libraries beside it, and would read the settings at its first place.
  if (nodePrefix !== "/usr")
    cpSync(join(nodePrefix, "lib"), join(node, "lib"), { recursive: true, verbatimSymlinks: true });
  user.env.OPENSSL_CONF = "/dev/null";
  cpSync(realpathSync(process.execPath), join(node, "bin/node"));
  cpSync(join(realpathSync(sh(user, "command -v npx")), "../.."), join(node, "lib/node_modules/npm"), {
    recursive: true,
    verbatimSymlinks: true,
  });
  symlinkSync("../lib/node_modules/npm/bin/npx-cli.js", join(node, "bin/npx"));
  sh(
    user,
    `mkdir -p ~/.local/bin ${python}/bin ${python}/lib && cp $(command -v uv) $(command -v uvx) ~/.local/bin`,
  );
  sh(user, `cp /usr/bin/python3 ${python}/bin && cp -a /usr/lib/python3.* ${python}/lib`);
  user.env.PATH = [`${node}/bin`, `${user.folder}/.local/bin`, `${python}/bin`, "/usr/bin:/bin"].join(":");

  await session(user, { command: "npx", args: ["-y", MEMORY] }, (call) => call("read_graph"));
  await session(user, byUvx(TIME, user), TIME.check);
  assert.match(sh(user, "grep -rh '^home' ~/.config/toolfunnel/state --include=pyvenv.cfg"), /apps\/python/);
});

for (const level of ["1", "2", "4"]) {
  test(`npx and uvx install and run at Landlock level ${level}`, async () => {
    const user = newUser();
    user.env.TOOLFUNNEL_LANDLOCK_LEVEL = level;
    await session(user, { command: "npx", args: ["-y", MEMORY] }, (call) =>
      call("create_entities", remember("a")),
    );
    await session(user, byUvx(TIME, user), TIME.check);
  });
}

test("with allowedDomains, npx and uvx install through the proxy or run offline, and fetch is held to the list", async () => {
  const user = newUser();
  const npm = [new URL(sh(user, "npm config get registry")).host];
  await session(user, { command: "npx", args: ["-y", MEMORY], sandbox: { allowedDomains: npm } }, (call) =>
    call("read_graph"),
  );
  const offline = { command: "npx", args: ["-y", MEMORY], sandbox: { allowedDomains: [] } };
  await session(user, offline, (call) => call("read_graph"));
  const pypi = ["pypi.org", "files.pythonhosted.org"];
  await session(
    user,
    { ...byUvx(FETCH, user), sandbox: { allowedDomains: [...pypi, siteHost] } },
    FETCH.check,
  );
  await session(user, { ...byUvx(FETCH, user), sandbox: { allowedDomains: [] } }, (call) =>
    assert.rejects(FETCH.check(call, user), /is confined/),
  );
});

test("Playwright's server drives Chromium", async () => {
  const chromium = sh(newUser(), `command -v ${process.env.CHROMIUM ?? "chromium"}`);
  const args = ["-y", "@playwright/mcp@0.0.88", "--headless", "--no-sandbox", "--executable-path", chromium];
  await session(newUser(), { command: "npx", args }, async (call) => {
    await call("browser_navigate", { url: `http://${siteHost}/` });
    assert.match(await call("browser_snapshot"), /a page/);
  });
});
