// The part of the fixture that only 2026-07-28 has: `input_required` rounds and change notifications.

import {
  acceptedContent,
  CLIENT_CAPABILITIES_META_KEY,
  inputRequired,
  inputResponse,
} from "@modelcontextprotocol/server";
import { say } from "../servers/kitchen.mjs";

/** @import { ClientCapabilities, InputRequests, McpServer } from "@modelcontextprotocol/server" */
/** @import { RequestStateCodec, ServerContext, ServerNotifier } from "@modelcontextprotocol/server" */

/** @type {(message: string, field: string, schema?: { type: "string" } | { type: "boolean" }) => InputRequests[string]} */
const form = (message, field, schema = { type: "string" }) =>
  inputRequired.elicit({
    message,
    requestedSchema: { type: "object", properties: { [field]: schema }, required: [field] },
  });
/** @type {(text: string, maxTokens: number) => InputRequests[string]} */
const sample = (text, maxTokens) =>
  inputRequired.createMessage({ messages: [{ role: "user", content: { type: "text", text } }], maxTokens });

const user_name = form("What is your name?", "name");
const confirm = form("Please confirm", "ok", { type: "boolean" });
const greeting = sample("Generate a greeting", 50);
const client_roots = inputRequired.listRoots();

/** @type {Record<string, InputRequests>} Tools that ask once and keep no state. */
const SINGLE_ROUND = {
  test_input_required_result_elicitation: { user_name },
  test_input_required_result_sampling: { capital_question: sample("What is the capital of France?", 100) },
  test_input_required_result_list_roots: { client_roots },
  test_missing_capability: { greeting },
  test_streaming_elicitation: { confirm },
};

/** @type {Record<string, InputRequests[]>} Tools whose sealed state counts their rounds. */
const STATEFUL = {
  test_input_required_result_request_state: [{ confirm }],
  test_input_required_result_tampered_state: [{ confirm }],
  test_input_required_result_multiple_inputs: [{ user_name, greeting, client_roots }],
  test_input_required_result_multi_round: [
    { step1: form("Step 1: What is your name?", "name") },
    { step2: form("Step 2: What is your favorite color?", "color") },
  ],
};

/** @type {(context: ServerContext, questions: InputRequests) => boolean} */
const answered = ({ mcpReq }, questions) =>
  Object.keys(questions).every((key) => inputResponse(mcpReq.inputResponses, key).kind !== "missing");

/**
 * @param {ServerContext} context
 * @param {InputRequests} inputRequests
 */
function askOnce(context, inputRequests) {
  if (!answered(context, inputRequests)) return inputRequired({ inputRequests });
  return say(`Answers: ${JSON.stringify(context.mcpReq.inputResponses)}`);
}

/**
 * @param {McpServer} server
 * @param {import("./fixture.mjs").AddTool} tool
 * @param {ServerNotifier} notify
 * @param {RequestStateCodec} seal
 */
export function addModernTools(server, tool, notify, seal) {
  for (const [name, questions] of Object.entries(SINGLE_ROUND)) {
    tool(name, "Asks one question.", (context) => askOnce(context, questions));
  }

  for (const [name, rounds] of Object.entries(STATEFUL)) {
    tool(name, "Asks in rounds, with sealed state.", async (context) => {
      const asked = /** @type {number | undefined} */ (context.mcpReq.requestState());
      const round = asked === undefined ? 0 : asked + Number(answered(context, rounds[asked]));
      if (round === rounds.length) return say("state-ok");
      return inputRequired({ inputRequests: rounds[round], requestState: await seal.mint(round) });
    });
  }

  tool("test_input_required_result_capabilities", "Asks only what the client can answer.", (context) => {
    const envelope = /** @type {Record<string, ClientCapabilities>} */ (context.mcpReq.envelope);
    const { elicitation, sampling } = envelope[CLIENT_CAPABILITIES_META_KEY];
    return askOnce(context, { ...(elicitation && { user_name }), ...(sampling && { greeting }) });
  });

  tool("test_logging_tool", "Logs, if the request sets a level.", async ({ mcpReq }) => {
    await mcpReq.log("info", "Working.");
    return say("Done.");
  });
  tool("test_trigger_tool_change", "Announces a change of tools.", () => {
    notify.toolsChanged();
    return say("Announced.");
  });
  tool("test_trigger_prompt_change", "Announces a change of prompts.", () => {
    notify.promptsChanged();
    return say("Announced.");
  });

  server.registerPrompt(
    "test_input_required_result_prompt",
    { description: "Asks for its context." },
    ({ mcpReq }) => {
      const answer = acceptedContent(mcpReq.inputResponses, "user_context");
      if (answer)
        return {
          messages: [{ role: "user", content: { type: "text", text: `Context: ${answer.context}` } }],
        };
      return inputRequired({
        inputRequests: { user_context: form("What context should the prompt use?", "context") },
      });
    },
  );
}
