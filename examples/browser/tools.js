// An MCP server that lives in the page. The agent reaches it over the ACP connection.

/** @typedef {{ serverId?: string, sessionId?: string | null, method?: string, params?: { name?: string } | null }} McpRequest */

/** The page's entry in a session's `mcpServers`. */
export const SERVER = { type: "acp", name: "page", serverId: "page" };

const READ_NOTE = {
  name: "read_note",
  description: "Reads the note that the user has typed in the page",
  inputSchema: { type: "object" },
  annotations: { readOnlyHint: true },
};
const UNCACHED = { ttlMs: 0, cacheScope: "private" };

/** @type {(members: object) => object} */
const complete = (members) => ({ result: { resultType: "complete", ...members } });

/**
 * The server's own answer, which is a result or an error of MCP.
 * @type {(request: McpRequest, note: string) => object}
 */
function outcome({ method, params }, note) {
  switch (method) {
    case "server/discover":
      return complete({ supportedVersions: ["2026-07-28"], capabilities: { tools: {} }, ...UNCACHED });
    case "tools/list":
      return complete({ tools: [READ_NOTE], ...UNCACHED });
    case "tools/call":
      if (params?.name !== READ_NOTE.name) return { error: { code: -32602, message: "No such tool" } };
      return complete({ content: [{ type: "text", text: note }] });
    default:
      return { error: { code: -32601, message: "Method not found" } };
  }
}

/**
 * The `result` or `error` that answers `mcp/message`. `session` is unknown while that is being opened.
 * @type {(request: McpRequest, session: string | undefined, note: string) => object}
 */
export function serve(request, session, note) {
  if (request.serverId !== SERVER.serverId) return { error: { code: -32002, message: "No such server" } };
  if (session !== undefined && (request.sessionId ?? session) !== session) {
    return { error: { code: -32602, message: "That session does not have this server" } };
  }
  return { result: outcome(request, note) };
}
