// Drives "belay acp" through a whole session with the protocol's own TypeScript client, which
// checks every message against the schema. acp_test.go plays the model.
//
// Usage: node acp-client.mjs BELAY MCP_URL, in the workspace
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const acp = await import(createRequire(import.meta.url).resolve("@agentclientprotocol/sdk"));
const [belay, mcpURL] = process.argv.slice(2);
const { session: method } = acp.methods.agent;
const cwd = process.cwd();
const mcpServers = [{ type: "http", name: "Orders", url: mcpURL, headers: [{ name: "X-Key", value: "made-up-editor-key" }] }];

async function until(holds) {
  while (!holds()) await sleep(20);
}

// withEditor starts the agent, calls use, and then goes away as an editor that is closed does.
async function withEditor(use) {
  const agent = spawn(belay, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const editor = {
    updates: [],
    permissions: [],
    choose: () => new Promise(() => {}),
    of: (kind) => editor.updates.filter((update) => update.sessionUpdate === kind),
    text: (kind) => editor.of(kind).map((update) => update.content.text).join(""),
  };
  await acp
    .client({ name: "test" })
    .onNotification(acp.methods.client.session.update, ({ params }) => void editor.updates.push(params.update))
    .onRequest(acp.methods.client.session.requestPermission, async ({ params }) => {
      editor.permissions.push(params);
      const kind = await editor.choose(params);
      return { outcome: { outcome: "selected", optionId: params.options.find((option) => option.kind === kind).optionId } };
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (peer) => {
      const hello = await peer.request(acp.methods.agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
      assert.ok(hello.agentCapabilities.loadSession && hello.agentCapabilities.promptCapabilities.image);
      editor.prompt = async (sessionId, text, ...blocks) => {
        editor.updates = [];
        return (await peer.request(method.prompt, { sessionId, prompt: [{ type: "text", text }, ...blocks] })).stopReason;
      };
      await use(editor, peer);
    });
  agent.stdin.end();
  assert.deepEqual(await once(agent, "exit"), [0, null]);
}

let id;
await withEditor(async (editor, peer) => {
  await assert.rejects(peer.request(method.new, { cwd: "relative", mcpServers: [] }), /not an absolute path/);
  const opened = await peer.request(method.new, { cwd, mcpServers });
  id = opened.sessionId;
  assert.equal(opened.modes.currentModeId, "ask");
  await until(() => editor.of("available_commands_update").length > 0);
  assert.ok(editor.of("available_commands_update")[0].availableCommands.some((command) => command.name === "undo"));

  // Thinking, a plan, an edit that needs permission, and streamed text.
  editor.choose = () => "allow_once";
  assert.equal(await editor.prompt(id, "edit"), "end_turn");
  assert.equal(editor.text("agent_thought_chunk"), "I should plan.");
  assert.deepEqual(editor.of("plan")[0].entries, [{ content: "Edit", status: "in_progress", priority: "medium" }]);
  const diff = { type: "diff", path: `${cwd}/a.txt`, oldText: "one\nold\n", newText: "one\nnew\n" };
  const { toolCall } = editor.permissions[0];
  assert.deepEqual([toolCall.kind, toolCall.locations, toolCall.content[0]], ["edit", [{ path: diff.path, line: 1 }], diff]);
  const states = editor.updates.filter((update) => update.toolCallId === toolCall.toolCallId);
  assert.deepEqual(states.map((update) => update.status), ["pending", "in_progress", "completed"]);
  assert.deepEqual(states.at(-1).content, [diff]);
  assert.equal(editor.text("agent_message_chunk").match(/It is edited\./g).length, 1);
  assert.equal(readFileSync("a.txt", "utf8"), "one\nnew\n");

  // Commands stay in Belay.
  await editor.prompt(id, "/nonsense");
  assert.match(editor.text("agent_message_chunk"), /no command \/nonsense/);
  await editor.prompt(id, "/undo");
  assert.equal(readFileSync("a.txt", "utf8"), "one\nold\n");

  editor.choose = () => "reject_once";
  await editor.prompt(id, "append");
  assert.equal(editor.of("tool_call_update").at(-1).status, "failed");

  const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==" };
  const selection = { type: "resource", resource: { uri: `file://${cwd}/b.txt`, text: "an unsaved selection" } };
  await editor.prompt(id, "describe", image, selection);
  assert.match(editor.text("agent_message_chunk"), /I see an image and a selection\./);

  // A question ends the prompt, and the next prompt answers it.
  assert.equal(await editor.prompt(id, "inquire"), "end_turn");
  assert.match(editor.text("agent_message_chunk"), /Which colour\?\s+1\. red\s+2\. blue/);
  await editor.prompt(id, "2");
  assert.match(editor.text("agent_message_chunk"), /The result was .*blue/s);

  // In another mode nobody is asked, and the editor's MCP server has its header.
  await assert.rejects(peer.request(method.setMode, { sessionId: id, modeId: "reckless" }));
  await peer.request(method.setMode, { sessionId: id, modeId: "all" });
  editor.permissions = [];
  await editor.prompt(id, "lookup");
  assert.match(editor.text("agent_message_chunk"), /The result was .*Shipped/s);
  assert.deepEqual(editor.permissions, []);

  const lingering = editor.prompt(id, "linger");
  await until(() => editor.of("tool_call_update").some((update) => JSON.stringify(update.content).includes("started")));
  const afterCommand = editor.prompt(id, "/cost");
  await until(() => /So far/.test(editor.text("agent_message_chunk")));
  await peer.notify(method.cancel, { sessionId: id });
  const next = assert.rejects(editor.prompt(id, "fail"), /no such thing/); // It must not steer the dying run.
  assert.deepEqual(await Promise.all([lingering, afterCommand]), ["cancelled", "cancelled"]);
  await next;

  // The editor closes while a request is pending.
  await peer.request(method.setMode, { sessionId: id, modeId: "ask" });
  editor.choose = () => new Promise(() => {});
  editor.prompt(id, "append").catch(() => {});
  await until(() => editor.permissions.length > 0);
});

await withEditor(async (editor, peer) => {
  const { sessions } = await peer.request(method.list, { cwd });
  assert.deepEqual(sessions.map(({ sessionId, title }) => [sessionId, title]), [[id, "edit"]]);
  await assert.rejects(peer.request(method.load, { sessionId: "not an ID", cwd, mcpServers }), /not valid/);
  await peer.request(method.load, { sessionId: "never-prompted", cwd, mcpServers });

  editor.choose = () => "allow_always";
  await peer.request(method.load, { sessionId: id, cwd, mcpServers });
  assert.equal(editor.of("user_message_chunk")[0].content.text, "edit");
  assert.match(editor.text("agent_message_chunk"), /It is edited\./);
  assert.ok(editor.of("tool_call").some((call) => call.content?.[0].type === "diff"));

  editor.updates = editor.updates.filter((update) => update.sessionUpdate !== "agent_message_chunk");
  await until(() => /The result was/.test(editor.text("agent_message_chunk")));
  assert.match(editor.permissions[0].toolCall.content[0].content.text, /echo x >> log/);
  await editor.prompt(id, "append");
  assert.equal(editor.permissions.length, 1);
  assert.equal(readFileSync("log", "utf8"), "x\nx\n");
});
