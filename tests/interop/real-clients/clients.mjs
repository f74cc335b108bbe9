// How each real client is started with no account, against the model at `url`. With no terminal, it refuses what it
// would have asked about.

import { join } from "node:path";

/** @typedef {{ command: string, args: string[], env: Record<string, string> }} Launch */

const KEY = "a-key-that-opens-nothing-0123456789";
/** @param {string} path */
const installed = (path) => join(import.meta.dirname, "node_modules", path);

/** @type {Record<"claude-code" | "codex" | "gemini" | "opencode", (url: string) => Launch>} */
export const CLIENTS = {
  "claude-code": (url) => ({
    command: installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`),
    args: ["--permission-mode", "default", "-p", "go"],
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
  }),
  codex: (url) => ({
    command: installed(".bin/codex"),
    args: [
      ...["-c", 'model_provider="scripted"', "-c", "mcp_optional_startup_grace_ms=30000"],
      ...[
        "-c",
        `model_providers.scripted={name="scripted",base_url="${url}",env_key="KEY",wire_api="responses"}`,
      ],
      ...["-c", "analytics.enabled=false", "--disable", "plugins", "--disable", "shell_snapshot"],
      ...["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "go"],
    ],
    env: { KEY },
  }),
  gemini: (url) => ({
    command: installed(".bin/gemini"),
    args: ["-m", "gemini-2.5-pro", "-p", "go"],
    env: {
      GEMINI_API_KEY: KEY,
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      GEMINI_CLI_NO_RELAUNCH: "true",
    },
  }),
  opencode: (url) => ({
    command: installed(`opencode-linux-${process.arch}/bin/opencode`),
    args: ["run", "--model", "anthropic/scripted", "go"],
    env: {
      OPENCODE_CONFIG_CONTENT: JSON.stringify({
        provider: { anthropic: { options: { baseURL: url, apiKey: KEY }, models: { scripted: {} } } },
      }),
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_AUTOUPDATE: "1",
    },
  }),
};
