// `node peer.js agent --listen HOST:PORT` or `node peer.js tour URL FILE`, on Streamable HTTP.
// xtask/src/interop/http.rs says what each must do.

import { createServer } from "node:http";

import * as acp from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import { createNodeHttpHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";

const REPLAYED = 5000;

/** @type {(client: acp.AgentContext, sessionId: string, text: string) => Promise<void>} */
const say = (client, sessionId, text) =>
  client.notify("session/update", {
    sessionId,
    update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } },
  });

/** @returns {acp.AgentApp} */
function createAgent() {
  let cancel = () => {};
  return acp
    .agent()
    .onRequest("initialize", () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }))
    .onRequest("session/new", () => ({ sessionId: crypto.randomUUID() }))
    .onRequest("session/load", async ({ client, params }) => {
      for (let number = 0; number < REPLAYED; number++) await say(client, params.sessionId, `${number} `);
      return {};
    })
    .onNotification("session/cancel", () => cancel())
    .onRequest("session/prompt", async ({ client, params: { sessionId, prompt } }) => {
      const text = prompt[0].type === "text" ? prompt[0].text : "";
      if (text.startsWith("/sleep")) {
        const cancelled = new Promise((resolve) => (cancel = () => resolve(undefined)));
        await say(client, sessionId, "sleeping");
        await cancelled;
        return { stopReason: "cancelled" };
      }
      if (text.startsWith("/ask")) {
        const { outcome } = await client.request("session/request_permission", {
          sessionId,
          toolCall: { toolCallId: "call" },
          options: [{ optionId: "yes", name: "Yes", kind: "allow_once" }],
        });
        await say(client, sessionId, outcome.outcome === "selected" ? "allowed" : "denied");
      } else {
        await say(client, sessionId, text);
      }
      return { stopReason: "end_turn" };
    });
}

/** @type {(address: string) => void} */
function listen(address) {
  const [host, port] = address.split(":");
  const server = createServer(createNodeHttpHandler(new AcpServer({ createAgent })));
  server.listen(Number(port), host, () => {
    const bound = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.error(`listening on http://${host}:${bound.port}/acp`);
  });
}

/** @type {(url: string, file: string) => Promise<void>} */
async function tour(url, file) {
  let [said, tools, onText] = ["", 0, () => {}];
  /** @type {<T>(steps: (agent: acp.ClientContext) => Promise<T>) => Promise<T>} */
  const connected = (steps) =>
    acp
      .client()
      .onNotification("session/update", ({ params: { update } }) => {
        if (update.sessionUpdate === "tool_call") tools += 1;
        if (update.sessionUpdate !== "agent_message_chunk" || update.content.type !== "text") return;
        said = update.content.text;
        onText();
      })
      .onRequest("session/request_permission", () => ({ outcome: { outcome: "selected", optionId: "allow" } }))
      .connectWith(
        createHttpStream(url, { headers: { Authorization: `Bearer ${process.env.ACP_AUTH_KEY}` } }),
        async (agent) => {
          await agent.request("initialize", { protocolVersion: 1 });
          return steps(agent);
        },
      );

  const sessionId = await connected(async (agent) => {
    const { sessionId } = await agent.request("session/new", { cwd: "/", mcpServers: [] });
    /** @type {(text: string) => Promise<acp.PromptResponse>} */
    const prompt = (text) => agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    for (const text of ["你好 🎉", `/ask '${file}'`]) {
      await prompt(text);
      console.log(said);
    }
    const started = new Promise((resolve) => (onText = () => resolve(undefined)));
    const endless = prompt("/steps 100000 10");
    await started;
    await agent.notify("session/cancel", { sessionId });
    console.log((await endless).stopReason);
    await prompt("/tools 500");
    return sessionId;
  });
  await connected(async (agent) => {
    [said, tools] = ["", 0];
    await agent.request("session/load", { sessionId, cwd: "/", mcpServers: [] });
    console.log(tools, said);
    await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "again" }] });
    console.log(said);
  });
}

const [command, first, second] = process.argv.slice(2);
if (command === "agent") listen(second);
else await tour(first, second);
