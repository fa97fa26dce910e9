// `node client-v2.js FILE (URL | PROGRAM ARGS…)`: takes `test-agent --v2` through version 2 of the protocol.
// It prints the name of each step that went as it should, and throws at the first that did not.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { Readable, Writable } from "node:stream";

import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import * as acp from "@agentclientprotocol/sdk/experimental/v2";

const GREETING = "你好 🎉";
const CANCELLED = -32800;
const PATIENCE_MS = 60_000;

/** The updates since the start of a step, as the SDK has read them. */
class Updates {
  /** @type {acp.SessionUpdate[]} */
  all = [];
  #arrivals = new EventEmitter();

  /** @param {acp.SessionUpdate} update */
  add(update) {
    this.all.push(update);
    this.#arrivals.emit("update");
  }

  /** @param {() => unknown} isThere */
  async until(isThere) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    while (!isThere()) await once(this.#arrivals, "update", { signal });
  }

  /** Each state, with `idle` as its stop reason if it has one. */
  get states() {
    return this.all.filter(acp.SessionUpdate.isStateUpdate).map((it) => ("stopReason" in it && it.stopReason) || it.state);
  }

  /** The text of each of the user's messages, by its id. */
  get prompts() {
    return this.#messages(acp.SessionUpdate.isUserMessage, acp.SessionUpdate.isUserMessageChunk);
  }

  get said() {
    return [...this.#messages(acp.SessionUpdate.isAgentMessage, acp.SessionUpdate.isAgentMessageChunk).values()];
  }

  get diffs() {
    const calls = this.all.filter(acp.SessionUpdate.isToolCallUpdate);
    return calls.flatMap((call) => call.content ?? []).filter(acp.ToolCallContent.isDiff);
  }

  /**
   * @param {(update: acp.SessionUpdate) => update is acp.SessionUpdate & (acp.UserMessage | acp.AgentMessage)} isWhole
   * @param {(update: acp.SessionUpdate) => update is acp.SessionUpdate & acp.ContentChunk} isChunk
   */
  #messages(isWhole, isChunk) {
    /** @type {Map<string, string>} */
    const texts = new Map();
    /** @type {(blocks: acp.ContentBlock[]) => string} */
    const text = (blocks) => blocks.filter(acp.ContentBlock.isText).reduce((all, block) => all + block.text, "");
    for (const update of this.all) {
      if (isWhole(update)) texts.set(update.messageId, text(update.content ?? []));
      if (isChunk(update)) texts.set(update.messageId, (texts.get(update.messageId) ?? "") + text([update.content]));
    }
    return texts;
  }
}

/** @type {(target: string[]) => acp.Stream} */
function open([first, ...rest]) {
  if (first.includes("://")) {
    return createHttpStream(first, { headers: { Authorization: `Bearer ${process.env.ACP_AUTH_KEY}` } });
  }
  const agent = spawn(first, rest, { stdio: ["pipe", "pipe", "inherit"] });
  const output = /** @type {ReadableStream<Uint8Array>} */ (Readable.toWeb(agent.stdout));
  return acp.ndJsonStream(Writable.toWeb(agent.stdin), output);
}

const [file, ...target] = process.argv.slice(2);
let updates = new Updates();
/** @type {(withdrawn: AbortSignal) => Promise<acp.RequestPermissionOutcome>} */
let decide = () => assert.fail("a question was not expected");

/** @type {(name: string, body: () => Promise<void>) => Promise<void>} */
async function step(name, body) {
  updates = new Updates();
  await body();
  console.log(name);
}

/** @param {acp.ClientContext} agent */
async function tour(agent) {
  const hello = await agent.request("initialize", { protocolVersion: 2, info: { name: "interop", version: "1" } });
  assert.equal(hello.protocolVersion, 2);
  const { sessionId } = await agent.request("session/new", { cwd: "/" });

  /** @type {(text: string, idempotencyKey?: string) => Promise<string>} */
  const prompt = async (text, idempotencyKey) =>
    (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }], idempotencyKey })).messageId;
  const cancel = () => agent.notify("session/cancel", { sessionId });
  /** @type {(...states: string[]) => Promise<void>} */
  const passesThrough = async (...states) => {
    await updates.until(() => updates.states.length >= states.length);
    assert.deepEqual(updates.states, states);
  };

  let first = "";
  await step("a prompt is accepted, echoed and run", async () => {
    first = await prompt(GREETING, "key");
    await passesThrough("running", "end_turn");
    assert.deepEqual([[...updates.prompts], updates.said], [[[first, GREETING]], [GREETING]]);
  });

  await step("a retry runs nothing", async () => {
    assert.equal(await prompt(GREETING, "key"), first);
    await prompt("next");
    await passesThrough("running", "end_turn");
    assert.deepEqual(updates.said, ["next"]);
  });

  await step("a second prompt waits", async () => {
    await prompt("/sleep 100");
    await prompt("second");
    await passesThrough("running", "end_turn", "running", "end_turn");
    assert.deepEqual(updates.said, ["awake", "second"]);
  });

  await step("a question is withdrawn at a cancel", async () => {
    /** @type {Promise<unknown> | undefined} */
    let withdrawal;
    decide = async (withdrawn) => {
      withdrawal = once(withdrawn, "abort", { signal: AbortSignal.timeout(PATIENCE_MS) });
      await cancel();
      await withdrawal;
      return { outcome: "cancelled" };
    };
    await prompt(`/ask '${file}'`);
    await updates.until(() => updates.states.includes("cancelled"));
    assert.ok((await withdrawal) && !existsSync(file));
  });

  await step("an allowed tool runs", async () => {
    decide = async () => ({ outcome: "selected", optionId: "allow" });
    await prompt(`/ask '${file}'`);
    await passesThrough("running", "requires_action", "running", "end_turn");
    assert.deepEqual([updates.said, existsSync(file)], [["allowed"], true]);
  });

  await step("a cancel ends the turn and the prompt that waits", async () => {
    await prompt("/steps 100000 10");
    await updates.until(() => updates.said.length);
    const refusal = assert.rejects(prompt("never"), { code: CANCELLED });
    await cancel();
    await Promise.all([refusal, passesThrough("running", "cancelled")]);
  });

  await step("a failure is a stop reason", async () => {
    await prompt("/fail");
    await passesThrough("running", "error");
  });

  await step("edits come with diffs", async () => {
    await prompt("/tools 3");
    await passesThrough("running", "end_turn");
    assert.equal(updates.diffs.length, 3);
    for (const { changes, patch } of updates.diffs) {
      const [{ path }] = changes.filter(acp.DiffChange.isModify);
      assert.ok(patch?.text.startsWith(`diff --git ${path} ${path}\n`), patch?.text);
    }
  });

  await step("a closed session is listed, and resumed with its history", async () => {
    await agent.request("session/close", { sessionId });
    const { sessions } = await agent.request("session/list", { cwd: "/" });
    assert.ok(sessions.some((it) => it.sessionId === sessionId));
    await agent.request("session/resume", { sessionId, cwd: "/", replayFrom: { type: "start" } });
    const marker = () => updates.all.findIndex(acp.SessionUpdate.isReplayComplete);
    await updates.until(() => marker() >= 0 && updates.all.slice(marker()).some(acp.SessionUpdate.isStateUpdate));
    assert.deepEqual([updates.prompts.get(first), updates.said.at(-1), updates.diffs.length], [GREETING, "done", 3]);
    assert.equal(await prompt(GREETING, "key"), first);
  });
}

await acp
  .client()
  .onNotification("session/update", ({ params }) => updates.add(params.update))
  .onRequest("session/request_permission", async ({ signal }) => ({ outcome: await decide(signal) }))
  .connectWith(open(target), tour);
// A child would keep this process alive. It ends by itself with its input.
process.exit();
