"""minimcp: a Model Context Protocol server and client on the standard library alone."""

# Each public name, under the module that defines it. A module loads when a name of it is used.
PUBLIC_NAMES = {
    "version": "__version__",
    "wire.records": "Annotations CallToolResult ToolAnnotations",
    "wire.objects": "AssistantMessage Audio AudioContent BlobResourceContents Completion"
    " CompletionArgument CompletionContext EmbeddedResource Icon Image ImageContent Message"
    " PromptReference ResourceContents ResourceLink ResourceTemplateReference SamplingMessage"
    " TextContent TextResourceContents UserMessage",
    "core.jsonrpc": "MCPError ToolError",
    "core.lifecycle": "Session",
    "core.dispatch": "Core",
    "schema.convert.fields": "Field",
    "schema.validate.validator": "compile_schema validate",
    "mini.server": "MiniServer",
    "mini.resources": "ResourceError ResourceNotFoundError",
    "server.app": "FastMCP MCPServer",
    "server.catalog": "CacheHint",
    "server.context": "Context ServerSession",
    "server.tokens": "AccessToken AuthSettings",
    "server.asking.dialogue": "InputRequiredResult",
    "server.asking.questions": "Elicit ElicitUrl ListRoots Sample",
    "client.client": "AsyncClient Client",
    "base.codes": "BAD_REPLY BAD_USAGE CALLBACK_FAILED CONNECTION_FAILED HTTP_ERROR"
    " REQUEST_TIMEOUT",
    "client.oauth.login": "OAuth",
    "client.oauth.storage": "FileTokenStorage",
    "host.hub": "Hub",
    "host.toolloop": "run_tool_loop",
}
__all__ = " ".join(PUBLIC_NAMES.values()).split()


def __getattr__(name: str) -> object:
    for module, names in PUBLIC_NAMES.items():
        if name in names.split():
            globals()[name] = getattr(__import__(module, globals(), None, [name], 1), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
