// Trying a tool, from a form that is built from its input schema.

import { act } from "../lib/api.js";
import { h, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { form } from "../lib/form.js";
import { button, tag } from "../lib/widgets.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */

const SHOWN_CHARS = 100_000;

/** @param {Entry} schema */
function kindOf(schema) {
  const options = schema.type === "boolean" ? [true, false] : schema.enum;
  if (Array.isArray(options)) {
    return kinds.choice([undefined, ...options].map((option) => [option, String(option ?? "")]));
  }
  if (schema.type === "number" || schema.type === "integer") return kinds.number;
  return schema.type === "string" ? kinds.line : kinds.json;
}

/**
 * A schema is a stranger's, so nothing in it is taken to have its proper type.
 * @param {Entry} schema
 * @returns {Field[]}
 */
function fieldsOf({ properties, required }) {
  return Object.entries(properties ?? {}).map(([key, given]) => {
    const schema = Object(given);
    const kind = kindOf(schema);
    return {
      key,
      label: key,
      kind,
      hint: typeof schema.description === "string" ? schema.description : undefined,
      example: JSON.stringify(schema.default) ?? (kind === kinds.json ? "JSON" : ""),
      isRequired: Array.isArray(required) && required.includes(key),
    };
  });
}

/** @param {{ isError: boolean, text: string }} result */
function drawResult({ isError, text }) {
  const shown = text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS)}…` : text;
  return h(
    "div",
    { class: "result", role: "status" },
    h("p", "actions", tag(isError ? "failed" : "ok")),
    h("pre", { tabindex: 0 }, shown),
  );
}

/**
 * @param {string} id
 * @param {Entry} schema
 * @param {AbortSignal} signal Cancels a call that still runs.
 */
export function trial(id, schema, signal) {
  const [fields, result, place] = [fieldsOf(schema), slot(drawResult), h("div")];
  /** @type {() => Entry} */
  let typed = () => ({});

  /** @param {Entry} values */
  async function run(values) {
    result.show(null);
    result.show(await act("try_tool", { id, arguments: values }, signal));
    result.element.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  function showJson() {
    const field = { key: "all", label: "Arguments", kind: kinds.json };
    place.replaceChildren(form([field], { all: typed() }, "Run", ({ all = {} }) => run(all)).element);
    asJson.hidden = true;
  }

  const asJson = button("Edit as JSON", showJson, "quiet");
  if (fields.length === 0) {
    showJson();
  } else {
    const { element, draft } = form(fields, {}, "Run", run);
    place.append(element);
    typed = draft;
  }
  const title = h("div", "actions", h("h3", "grow", "Try it, through the gate"), asJson);
  return h("section", "trial", title, place, result.element);
}
