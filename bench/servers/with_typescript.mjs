// The official TypeScript server, with the tools of tools.py. Schemas are built once, replies are
// JSON, and a legacy client gets a session, which spares it a new server for each request.
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import * as z from "zod";

const [transport, toolset, , port] = process.argv.slice(2);
const LIMIT = 2 ** 25;
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const number = (result) => ({ ...text(result), structuredContent: { result } });
const outputSchema = z.object({ result: z.int() });
const pair = z.object({ a: z.int(), b: z.int() });
const adding = { description: "Add two numbers.", inputSchema: pair, outputSchema };

const tools = [["add", adding, ({ a, b }) => number(a + b)]];
if (toolset === "all") {
  const rows = z.array(z.object({ id: z.int(), name: z.string(), score: z.number() }));
  const sum = ({ rows }) => number(rows.reduce((total, row) => total + row.id, 0));
  tools.push(
    ["add_async", adding, async ({ a, b }) => number(a + b)],
    ["echo", { inputSchema: z.object({ text: z.string() }) }, (given) => text(given.text)],
    ["total", { inputSchema: z.object({ rows }), outputSchema }, sum],
  );
}
for (let count = 1; count < Number(toolset); count++) {
  const fields = { query: z.string(), limit: z.int().default(10), exact: z.boolean().default(false) };
  const about = { description: "Search one collection of documents.", inputSchema: z.object(fields) };
  tools.push([`search_${count}`, about, ({ query }) => text(query)]);
}

function build() {
  const server = new McpServer({ name: "bench", version: "1" });
  for (const tool of tools) server.registerTool(...tool);
  return server;
}

if (transport === "stdio") {
  const { serveStdio, StdioServerTransport } = await import("@modelcontextprotocol/server/stdio");
  const pipes = new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: LIMIT });
  serveStdio(build, { transport: pipes });
} else {
  const { createServer } = await import("node:http");
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = await import("@modelcontextprotocol/node");
  const limit = { maxRequestBodySize: LIMIT };
  const modern = toNodeHandler(createMcpHandler(build, { legacy: "reject", ...limit }), limit);
  const sessions = new Map();

  async function legacy(request, response) {
    let session = sessions.get(request.headers["mcp-session-id"]);
    if (!session) {
      session = new NodeStreamableHTTPServerTransport({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => sessions.set(id, session),
        enableJsonResponse: true,
        ...limit,
      });
      await build().connect(session);
    }
    await session.handleRequest(request, response);
  }

  const route = (request, response) => (request.headers["mcp-method"] ? modern : legacy)(request, response);
  createServer({ keepAliveTimeout: 600_000 }, route).listen(Number(port), "127.0.0.1");
}
