// Uses interop_server.py through an official TypeScript client, and prints what it saw.
// node ts_client.cjs sdk|client  stdio COMMAND... | http URL | sse URL
const [library, kind, target, ...args] = process.argv.slice(2);
const modern = library === "client";
const load = (...paths) =>
  Object.assign({}, ...paths.map((path) => require(`@modelcontextprotocol/${library}${path}`)));
const mcp = modern
  ? load("", "/stdio")
  : load("/types.js", ...["index", "stdio", "streamableHttp", "sse"].map((n) => `/client/${n}.js`));
const notices = !process.env.NO_NOTICES; // A MiniServer has no logs or subscriptions.
const seen = { progress: [], logs: [], updated: [] };

function makeClient() {
  const client = new mcp.Client(
    { name: "interop", version: "1" },
    {
      capabilities: { elicitation: { form: {} }, sampling: {}, roots: {} },
      versionNegotiation: { mode: "auto" },
    },
  );
  const key = (method, schema) => (modern ? method : mcp[schema]);
  client.setRequestHandler(key("elicitation/create", "ElicitRequestSchema"), ({ params }) => {
    seen.form = Object.keys(params.requestedSchema.properties);
    return { action: "accept", content: { name: "Ada", age: 36 } };
  });
  client.setRequestHandler(
    key("sampling/createMessage", "CreateMessageRequestSchema"),
    ({ params }) => ({
      role: "assistant",
      model: "m",
      content: { type: "text", text: params.messages[0].content.text.toUpperCase() },
    }),
  );
  client.setRequestHandler(key("roots/list", "ListRootsRequestSchema"), () => ({
    roots: [{ uri: "file:///home" }],
  }));
  client.setNotificationHandler(
    key("notifications/message", "LoggingMessageNotificationSchema"),
    ({ params }) => seen.logs.push(params.data),
  );
  client.setNotificationHandler(
    key("notifications/resources/updated", "ResourceUpdatedNotificationSchema"),
    ({ params }) => seen.updated.push(params.uri),
  );
  client.onerror = (error) => (seen.complaints ??= []).push(String(error));
  return client;
}

function makeTransport() {
  if (kind === "stdio") {
    return new mcp.StdioClientTransport({ command: target, args, env: process.env });
  }
  const Transport = kind === "sse" ? mcp.SSEClientTransport : mcp.StreamableHTTPClientTransport;
  return new Transport(new URL(target));
}

async function use(client) {
  async function names(method, key) {
    const found = [];
    let page = {};
    do {
      page = await client[method](page.nextCursor && { cursor: page.nextCursor });
      found.push(...page[key].map((item) => item.name));
    } while (page.nextCursor);
    return found;
  }
  seen.instructions = client.getInstructions();
  seen.tools = await names("listTools", "tools");
  seen.resources = await names("listResources", "resources");
  seen.templates = await names("listResourceTemplates", "resourceTemplates");
  seen.prompts = await names("listPrompts", "prompts");
  if (notices && !modern) await client.setLoggingLevel("info");
  const _meta = modern ? { "io.modelcontextprotocol/logLevel": "info" } : {};
  // The 2.x client reports each round of questions as progress of its own, with no total.
  const onprogress = (p) => p.total && seen.progress.push([p.progress, p.total, p.message]);
  for (const [name, values] of Object.entries(JSON.parse(process.env.CALLS))) {
    const options = modern ? [{ onprogress }] : [undefined, { onprogress }];
    const result = await client.callTool({ name, arguments: values, _meta }, ...options);
    seen[name] = [result.content, result.structuredContent ?? null, result.isError ?? false];
  }
  seen.text = (await client.readResource({ uri: "notes://todo" })).contents[0].text;
  seen.blob = (await client.readResource({ uri: "notes://bytes/3" })).contents[0].blob;
  seen.prompt = (await client.getPrompt({ name: "review", arguments: { code: "x" } })).messages;
  const ref = { type: "ref/prompt", name: "review" };
  const suggested = await client.complete({ ref, argument: { name: "code", value: "py" } });
  seen.completion = suggested.completion.values;
  seen.error = await client.getPrompt({ name: "absent" }).catch((error) => error.code);
  if (!notices) return;
  if (modern) await client.listen({ resourceSubscriptions: ["notes://todo"] });
  else await client.subscribeResource({ uri: "notes://todo" });
  await client.callTool({ name: "touch" });
  while (!seen.updated.length) await new Promise((resolve) => setTimeout(resolve, 10));
}

async function main() {
  const client = makeClient();
  const transport = makeTransport();
  const tell = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    seen.revision = version;
    tell?.(version);
  };
  await client.connect(transport);
  await use(client);
  console.log(JSON.stringify(seen));
  await client.close();
}

main();
