// The official TypeScript client calls hello.py. Node 22.18 and later run this file as it is:
//
//     npm install @modelcontextprotocol/client
//     node client.mts python hello.py

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args]: string[] = process.argv.slice(2);
const client = new Client(
  { name: "example", version: "1.0" },
  { versionNegotiation: { mode: "auto" } }, // the newest revision that both sides speak
);
await client.connect(new StdioClientTransport({ command, args }));

const { tools } = await client.listTools();
console.log("tools:", tools.map((tool) => tool.name).join(", "));

const result = await client.callTool({ name: "add", arguments: { a: 2, b: 3 } });
console.log("2 + 3 =", JSON.stringify(result.structuredContent));

await client.close();
