// Drives the page in headless Chromium against test-agent and editor-agent, which must have been built.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { chromium } from "playwright-core";

const KEY = "k3y/with+odd=chars?";
const here = import.meta.dirname;
const target = process.env.CARGO_TARGET_DIR ?? join(here, "../../target");

/** @type {(t: import("node:test").TestContext) => Promise<string>} */
async function servePage(t) {
  const server = createServer((request, response) => {
    const script = ["client.js", "tools.js"].find((name) => request.url === `/${name}`);
    const [file, type] = script ? [script, "javascript"] : ["index.html", "html"];
    response.setHeader("content-type", `text/${type}`).end(readFileSync(join(here, file)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** @type {(t: import("node:test").TestContext, origin: string, command: string[]) => Promise<string>} */
async function startAgent(t, origin, [name, ...own]) {
  const flags = [...own, "--listen", "127.0.0.1:0", "--allow-origin", origin, "--keep-turns", "1m"];
  const agent = spawn(join(target, "debug/examples", name), flags, { env: { ACP_AUTH_KEY: KEY } });
  t.after(() => agent.kill());
  const [line] = await once(createInterface(agent.stderr), "line");
  return line.replace("listening on ", "");
}

/**
 * Opens the page, with the URL of a new agent filled in.
 * @param {import("node:test").TestContext} t
 * @param {(folder: string) => string[]} command The agent's name and flags, given a folder for its files.
 */
async function openPage(t, command) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  const folder = mkdtempSync(join(tmpdir(), "acp-browser-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const origin = await servePage(t);
  const page = await browser.newPage();
  await page.goto(origin);
  await page.fill("#url", await startAgent(t, origin, command(folder)));

  /** @type {(field: string, text: string, shown: string) => Promise<void>} */
  const submit = async (field, text, shown) => {
    await page.fill(field, text);
    await page.press(field, "Enter");
    await page.getByText(shown).first().waitFor();
  };
  return { page, folder, submit };
}

test("the page connects, streams, asks, cancels and rejoins", async (t) => {
  const { page, folder, submit } = await openPage(t, () => ["test-agent"]);
  await submit("#key", "wrong", "Check the URL");
  await submit("#key", KEY, "Connected");
  await page.locator("#send:enabled").waitFor();

  await submit("#text", "<img src=x> 🎉", "Ended: end_turn");
  assert.equal(await page.innerHTML("#reply"), "&lt;img src=x&gt; 🎉");
  await submit("#text", "/stream 3 2", "0.1.2.");

  await page.locator("#send:enabled").waitFor();
  await submit("#text", `/ask ${folder}/allowed`, "Allow");
  await page.getByRole("button", { name: "Allow" }).click();
  await page.getByText("Ended: end_turn").waitFor();
  assert.ok(existsSync(join(folder, "allowed")));

  await submit("#text", `/ask ${folder}/cancelled`, "Allow");
  await page.click("#cancel");
  await page.getByText("Ended: cancelled").waitFor();
  assert.equal(await page.innerHTML("#question"), "");
  assert.ok(!existsSync(join(folder, "cancelled")));
  await page.reload();
  await page.getByText("Ended: cancelled").waitFor();

  await submit("#text", "/steps 100 20", "1 2 3");
  await page.reload();
  await page.getByText("Ended: end_turn").waitFor();
  assert.equal(await page.textContent("#reply"), Array.from({ length: 100 }, (_, step) => `${step} `).join(""));

  await submit("#text", `/ask ${folder}/rejoined`, "Allow");
  await page.reload();
  await page.getByRole("button", { name: "Allow" }).click();
  await page.getByText("Ended: end_turn").waitFor();
  assert.ok(existsSync(join(folder, "rejoined")));
});

test("the agent reads the page's note once the user allows it", async (t) => {
  const { page, submit } = await openPage(t, (folder) => ["editor-agent", "--store", join(folder, "sessions.db")]);
  await submit("#key", KEY, "Connected");

  /** @type {(tool: string, choice: string) => Promise<string>} */
  const call = async (tool, choice) => {
    await page.locator("#send:enabled").waitFor();
    await submit("#text", `/mcp page ${tool} {}`, "Allow");
    await page.getByRole("button", { name: choice, exact: true }).click();
    await page.getByText("Ended: end_turn").waitFor();
    return page.innerHTML("#reply");
  };
  await page.fill("#note", "<b>Buy milk</b>");
  assert.equal(await call("read_note", "Reject"), "denied");
  assert.equal(await call("read_note", "Allow"), "&lt;b&gt;Buy milk&lt;/b&gt;");
  assert.match(await call("erase_note", "Allow"), /^error: .*No such tool/);

  await page.reload();
  await page.locator("#send:enabled").waitFor();
  await page.fill("#note", "And bread");
  assert.equal(await call("read_note", "Allow"), "And bread");
});
