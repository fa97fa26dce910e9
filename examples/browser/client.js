// A client with no dependencies. The agent's text only ever reaches the page as text nodes.

import { SERVER, serve } from "./tools.js";

/** @typedef {string | number} Id */
/** @typedef {{ optionId: string, name: string }} Choice */
/** @typedef {{ toolCall: { title?: string, rawInput?: unknown }, options: Choice[] }} Question */
/** @typedef {{ "acp-core/turnRunning"?: boolean, "acp-core/turnEnded"?: string | { error: string } }} Marks */
/** @typedef {{ update: { sessionUpdate: string, content?: { text?: string }, _meta?: Marks } }} News */
/** @typedef {{ mcpCapabilities?: { acp?: boolean } }} Capabilities */
/** @typedef {{ agentCapabilities?: Capabilities, sessionId?: string, stopReason?: string, _meta?: Marks }} Result */
/**
 * @typedef {object} Message
 * @property {Id} [id]
 * @property {string} [method]
 * @property {unknown} [params]
 * @property {Result} [result]
 * @property {{ message: string }} [error]
 */

/** @type {(id: string) => HTMLInputElement} */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {WebSocket | undefined} */
let socket;
/** @type {string | undefined} */
let sessionId;
/** How the last turn has ended, if this page did not prompt it. @type {string | undefined} */
let lastEnd;
let lastId = 0;
/** @type {Map<Id | undefined, (answer: Message) => void>} */
const pending = new Map();
/** @type {Map<Id | undefined, HTMLElement>} */
const questions = new Map();

/** @param {object} message */
function send(message) {
  socket?.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
}

/** @type {(method: string, params: object) => Promise<Result>} */
async function call(method, params) {
  send({ id: ++lastId, method, params });
  /** @type {Message} */
  const answer = await new Promise((resolve) => pending.set(lastId, resolve));
  if (answer.error) throw new Error(answer.error.message);
  return answer.result ?? {};
}

/** @type {(id: Id | undefined, outcome: object) => void} */
function answer(id, outcome) {
  questions.get(id)?.remove();
  if (questions.delete(id)) send({ id, result: { outcome } });
}

function cancelQuestions() {
  for (const id of questions.keys()) answer(id, { outcome: "cancelled" });
}

/** @type {(id: Id | undefined, question: Question) => void} */
function ask(id, { toolCall, options }) {
  const box = document.createElement("section");
  const input = box.appendChild(document.createElement("pre"));
  input.textContent = `${toolCall.title ?? "A tool"}\n${JSON.stringify(toolCall.rawInput ?? null, null, 2)}`;
  const buttons = box.appendChild(document.createElement("div"));
  for (const { optionId, name } of options) {
    const button = buttons.appendChild(document.createElement("button"));
    button.textContent = name;
    button.onclick = () => answer(id, { outcome: "selected", optionId });
  }
  questions.set(id, element("question").appendChild(box));
}

/** @param {News} news */
function showUpdate({ update }) {
  const end = update._meta?.["acp-core/turnEnded"];
  if (update.sessionUpdate === "agent_message_chunk") {
    element("reply").append(update.content?.text ?? "");
  } else if (update.sessionUpdate === "user_message_chunk") {
    // Of a history, the page shows the last turn.
    element("reply").replaceChildren();
    lastEnd = undefined;
  } else if (end !== undefined) {
    lastEnd = typeof end === "string" ? `Ended: ${end}` : end.error;
    if (sessionId !== undefined && pending.size === 0) show(lastEnd);
  }
}

/** @param {Message} message */
function receive(message) {
  const { id, method, params } = message;
  if (method === undefined) {
    pending.get(id)?.(message);
    pending.delete(id);
  } else if (method === "session/update") {
    showUpdate(/** @type {News} */ (params));
  } else if (method === "session/request_permission") {
    ask(id, /** @type {Question} */ (params));
  } else if (method === "mcp/message" && id !== undefined) {
    const request = /** @type {import("./tools.js").McpRequest} */ (params ?? {});
    send({ id, ...serve(request, sessionId, element("note").value) });
  } else if (method === "$/cancel_request") {
    answer(/** @type {{ requestId: Id }} */ (params).requestId, { outcome: "cancelled" });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
}

/** @type {(status: string, isWorking?: boolean) => void} */
function show(status, isWorking = false) {
  element("status").textContent = status;
  element("send").disabled = isWorking || sessionId === undefined;
  element("cancel").disabled = !isWorking;
}

/**
 * A page cannot set headers, so the key travels as a subprotocol, in unpadded base64url.
 * @param {string} key
 */
function bearer(key) {
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(key)));
  return `acp.bearer.${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/** What a reload needs to come back. The browser keeps it for this tab alone, until that is closed. */
const REMEMBERED = ["url", "cwd", "key"];

/** Goes on with this tab's session if the server still has it, and with its turn if that is running. */
async function openSession() {
  const hello = await call("initialize", { protocolVersion: 1, clientInfo: { name: "browser", version: "1" } });
  const mcpServers = hello.agentCapabilities?.mcpCapabilities?.acp ? [SERVER] : [];
  const setup = { cwd: element("cwd").value, mcpServers };
  const earlier = sessionStorage.getItem("session");
  lastEnd = undefined;
  const loaded = earlier && (await call("session/load", { ...setup, sessionId: earlier }).catch(() => null));
  sessionId = earlier && loaded ? earlier : (await call("session/new", setup)).sessionId;
  sessionStorage.setItem("session", sessionId ?? "");
  for (const field of REMEMBERED) sessionStorage.setItem(field, element(field).value);
  if (loaded && loaded._meta?.["acp-core/turnRunning"]) show("Working", true);
  else show(lastEnd ?? "Connected");
}

function connect() {
  socket = new WebSocket(element("url").value, ["acp.v1", bearer(element("key").value)]);
  element("connect").inert = true;
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onopen = () => openSession().catch((error) => show(error.message));
  socket.onclose = () => {
    [socket, sessionId, element("connect").inert] = [undefined, undefined, false];
    pending.clear();
    cancelQuestions();
    show("Not connected. Check the URL, the key, and that the server allows this page's origin.");
  };
}

element("connect").onsubmit = (event) => {
  event.preventDefault();
  connect();
};

element("prompt").onsubmit = (event) => {
  event.preventDefault();
  element("reply").replaceChildren();
  show("Working", true);
  call("session/prompt", { sessionId, prompt: [{ type: "text", text: element("text").value }] }).then(
    ({ stopReason }) => show(`Ended: ${stopReason}`),
    (error) => show(error.message),
  );
};

element("cancel").onclick = () => {
  send({ method: "session/cancel", params: { sessionId } });
  cancelQuestions();
};

if (sessionStorage.getItem("session")) {
  for (const field of REMEMBERED) element(field).value = sessionStorage.getItem(field) ?? "";
  connect();
}
