"""The client under test for the official conformance suite.

The suite runs this with the server's URL as the last argument, and names the scenario in the
environment. Each scenario only drives the public client; none changes how it behaves.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from minimcp import Client, OAuth  # noqa: E402

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")


def list_tools(client):
    client.list_tools()


def call_every_tool(client):
    for tool in client.list_tools():
        properties = tool.input_schema.get("properties", {})
        samples = {"number": 2, "integer": 2, "boolean": True}
        arguments = {name: samples.get(p.get("type"), "text") for name, p in properties.items()}
        client.call_tool(tool.name, arguments)


def use_everything(client):
    call_every_tool(client)
    for resource in client.list_resources():
        client.read_resource(resource.uri)
    for prompt in client.list_prompts():
        client.get_prompt(prompt.name)


def make_given_calls(client):
    for call in CONTEXT["toolCalls"]:
        client.call_tool(call["name"], call["arguments"])


def echo_schema(client):
    tools = {tool.name: tool for tool in client.list_tools()}
    schema = tools["json_schema_2020_12_tool"].input_schema
    client.call_tool("json_schema_echo", {"schema": schema})


SCENARIOS = {
    "json-schema-ref-no-deref": list_tools,
    "json-schema-2020-12-preservation": echo_schema,
    "http-standard-headers": use_everything,
    "http-custom-headers": make_given_calls,
}


def browse(url):
    """Stand in for a browser. The suite's login page redirects at once."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return page.read()


def make_auth(name, url):
    issuer = CONTEXT.get("issuer")
    if "client_secret" in CONTEXT and not issuer:
        # Whoever holds a secret knows its issuer, but not every scenario tells us.
        place = url.removesuffix("/mcp") + "/.well-known/oauth-protected-resource/mcp"
        issuer = json.loads(browse(place))["authorization_servers"][0]
    return OAuth(
        grant="client_credentials" if "client-credentials" in name else "authorization_code",
        client_id=CONTEXT.get("client_id"),
        client_secret=CONTEXT.get("client_secret"),
        issuer=issuer,
        client_metadata_url="https://conformance-test.local/client-metadata.json",
        redirect_handler=browse,
        timeout=20,
    )


def main():
    name = os.environ["MCP_CONFORMANCE_SCENARIO"]
    scenario = SCENARIOS.get(name, call_every_tool)
    with Client(
        sys.argv[-1],
        auth=make_auth(name, sys.argv[-1]),
        timeout=20,
        on_elicit=lambda request: {"action": "accept", "content": {}},
        on_sample=lambda request: "A sample.",
        roots=[],
    ) as client:
        scenario(client)


if __name__ == "__main__":
    main()
