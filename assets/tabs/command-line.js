// A server's entry from a command line, as a README gives it.

/** @import { Entry } from "../lib/types.js" */

/**
 * Splits as a shell would, but expands nothing.
 * @param {string} line
 */
export function wordsOf(line) {
  const words = line.replace(/\\\r?\n/g, " ").match(/(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+/gs) ?? [];
  /** @type {(piece: string, single?: string, double?: string, escaped?: string) => string} */
  const unquote = (_piece, single, double, escaped) =>
    single ?? double?.replace(/\\(["\\$])/g, "$1") ?? escaped ?? "";
  return words.map((word) => word.replace(/'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/gs, unquote));
}

/** The flags of `CLIENT mcp add` that take a value. */
const VALUED = /^(-[eHst]|--(?:env|header|scope|transport|url))(?:=(.*))?$/s;

/**
 * Takes `NAME=value program args…`, a URL, or either after `claude mcp add FLAGS NAME` and its like.
 * @param {string} line
 * @returns {Entry}
 */
export function entryOfLine(line) {
  const words = wordsOf(line.replace(/^\$ /, ""));
  /** @type {Entry} */
  const entry = {};
  /** @type {(key: string, pair: string, separator: string) => void} */
  const addPair = (key, pair, separator) => {
    const [name, ...value] = pair.split(separator);
    entry[key] = { ...entry[key], [name.trim()]: value.join(separator).trim() };
  };
  const takeFlags = () => {
    while (VALUED.test(words[0] ?? "")) {
      const [, flag, joined] = VALUED.exec(String(words.shift())) ?? [];
      const value = joined ?? words.shift() ?? "";
      if (flag === "-e" || flag === "--env") addPair("env", value, "=");
      if (flag === "-H" || flag === "--header") addPair("headers", value, ":");
      if (flag === "--url") words.unshift(value);
      if (value === "sse") entry.transport = "sse";
    }
  };
  if (words[1] === "mcp" && words[2] === "add") {
    words.splice(0, 3);
    takeFlags();
    entry.id = words.shift();
    takeFlags();
    if (words.at(0) === "--") words.shift();
  }
  if (/^https?:\/\//.test(words[0] ?? "")) {
    const url = words.shift();
    takeFlags();
    return { transport: "http", ...entry, url };
  }
  while (/^[A-Za-z_]\w*=/.test(words[0] ?? "")) addPair("env", String(words.shift()), "=");
  const [command, ...args] = words;
  return { ...entry, transport: "stdio", command, args: args.length > 0 ? args : undefined };
}
