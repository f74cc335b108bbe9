// nginx on loopback, with the configuration that docs/deploy.md shows.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { setDefaultCACertificates } from "node:tls";
import { deadline, program, run, scratch, start } from "../support.mjs";

/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */

const PAGE = join(import.meta.dirname, "../../../docs/deploy.md");
const TEMPORARY = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];

/** nginx cannot pick a port itself. */
async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Makes a certificate for 127.0.0.1 in a folder, and has this process trust it.
 * @param {string} folder
 */
async function certify(folder) {
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=nginx -addext subjectAltName=IP:127.0.0.1";
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  await run(program("openssl", ...request.split(" "), "-out", cert, "-keyout", key));
  setDefaultCACertificates([readFileSync(cert, "utf8")]);
}

/**
 * Serves TLS before two gateways until the test ends, and gives its `/mcp` URL.
 * @param {TestContext} t
 * @param {string[]} gateways
 */
export async function nginx(t, gateways) {
  const folder = scratch();
  await certify(folder);
  const address = `127.0.0.1:${await freePort()}`;
  const site = /```nginx\n(.*?)```/s
    .exec(readFileSync(PAGE, "utf8"))?.[1]
    ?.replace(/127\.0\.0\.1:900([12])/g, (_, number) => new URL(String(gateways[number - 1])).host)
    .replace("listen 443", `listen ${address}`)
    .replaceAll("/etc/ssl/tools.example.com", folder);
  assert(site, `${PAGE} shows no nginx configuration`);
  const paths = TEMPORARY.map((kind) => `${kind}_temp_path ${kind};`).join(" ");
  const whole = `daemon off; master_process off; pid pid; events {} http { access_log off; ${paths} ${site} }`;
  writeFileSync(join(folder, "nginx.conf"), whole);
  start(t, program("nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"));

  const [url, signal] = [`https://${address}/mcp`, deadline()];
  while (!(await fetch(url, { signal }).catch(() => undefined))) await setTimeout(20, undefined, { signal });
  return url;
}
