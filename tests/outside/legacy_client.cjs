// The official TypeScript 1.x client. Given a URL and calls as JSON, it prints the list and each call's result.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(url, calls) {
  const client = new Client({ name: "test", version: "1" });
  const transport = new StreamableHTTPClientTransport(new URL(url));
  await client.connect(transport);
  const listed = await client.listTools();
  const results = [];
  for (const call of JSON.parse(calls)) results.push(await client.callTool(call));
  console.log(JSON.stringify({ revision: transport.protocolVersion, listed, results }));
  await client.close();
}

main(...process.argv.slice(2));
