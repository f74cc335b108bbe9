// A tool's result. It is a stranger's: it loads nothing, links nowhere, and may have any shape.

import { h } from "../lib/dom.js";
import { facts, folded, tag } from "../lib/widgets.js";

/** @import { Entry } from "../lib/types.js" */

const SHOWN_CHARS = 100_000;
const SHOWN_BLOCKS = 100;

/** @param {unknown} value */
function written(value) {
  const text = typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
  return text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS)}…` : text;
}

/** @param {unknown} value */
const textBlock = (value) => h("pre", { tabindex: 0 }, written(value));

/**
 * As an image's source, even an SVG runs no script.
 * @param {unknown} mediaType
 * @param {unknown} base64
 */
function media(mediaType, base64) {
  const [, kind] = /^(image|audio)\/[\w.+-]+$/.exec(written(mediaType)) ?? [];
  const data = typeof base64 === "string" ? base64 : "";
  const src = `data:${written(mediaType)};base64,${data}`;
  const caption = `${written(mediaType) || "Data"}, ${Math.floor((data.replace(/=+$/, "").length * 3) / 4)} bytes`;
  return h(
    "figure",
    "",
    kind === "image" && h("img", { src, alt: "The tool's image" }),
    kind === "audio" && h("audio", { src, controls: true }),
    h("figcaption", "muted", caption),
  );
}

/** @param {Entry} block */
function drawBlock(block) {
  const resource = Object(block.resource);
  switch (block.type) {
    case "text":
      return textBlock(block.text);
    case "image":
    case "audio":
      return media(block.mimeType, block.data);
    case "resource_link":
      return facts({
        Link: h("span", "mono", written(block.uri)),
        Name: written(block.name),
        About: written(block.description),
      });
    case "resource": {
      const body = "text" in resource ? textBlock(resource.text) : media(resource.mimeType, resource.blob);
      return h("div", "result", facts({ Resource: h("span", "mono", written(resource.uri)) }), body);
    }
    default:
      return textBlock(block);
  }
}

/** @param {Entry} result */
export function drawResult(result) {
  const blocks = [result.content ?? []].flat();
  return h(
    "div",
    { class: "result", role: "status" },
    h("p", "actions", tag(result.isError === true ? "failed" : "ok")),
    blocks.slice(0, SHOWN_BLOCKS).map((block) => drawBlock(Object(block))),
    blocks.length > SHOWN_BLOCKS && h("p", "muted", `and ${blocks.length - SHOWN_BLOCKS} more`),
    result.structuredContent !== undefined && [
      h("h3", "", "Structured content"),
      textBlock(result.structuredContent),
    ],
    folded("Raw result", written(result)),
  );
}
