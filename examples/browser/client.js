// A client with no dependencies. The agent's text only ever reaches the page as text nodes.

/** @typedef {string | number} Id */
/** @typedef {{ optionId: string, name: string }} Choice */
/** @typedef {{ toolCall: { title?: string, rawInput?: unknown }, options: Choice[] }} Question */
/** @typedef {{ update: { sessionUpdate: string, content?: { text?: string } } }} News */
/** @typedef {{ sessionId?: string, stopReason?: string }} Result */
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

/** @param {Message} message */
function receive(message) {
  const { id, method, params } = message;
  if (method === undefined) {
    pending.get(id)?.(message);
    pending.delete(id);
  } else if (method === "session/update") {
    const { update } = /** @type {News} */ (params);
    if (update.sessionUpdate === "agent_message_chunk") element("reply").append(update.content?.text ?? "");
  } else if (method === "session/request_permission") {
    ask(id, /** @type {Question} */ (params));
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

async function openSession() {
  await call("initialize", { protocolVersion: 1, clientInfo: { name: "browser", version: "1" } });
  ({ sessionId } = await call("session/new", { cwd: element("cwd").value, mcpServers: [] }));
  show("Connected");
}

element("connect").onsubmit = (event) => {
  event.preventDefault();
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
