"""A function as a tool: its definition, and the result for what it returns (server/tools)."""

from __future__ import annotations

from ..core.jsonrpc import ToolError
from ..schema.problems import Invalid
from ..wire.codec import dumps, encode, loads, quote
from ..wire.records import CallToolResult, Content
from .handler import Handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .call import Call


def content_block(item: Any, revision: Revision) -> dict[str, Any]:
    """One block as the revision knows it. A type that came later is described in text."""
    if not isinstance(item, Content):
        return {"type": "text", "text": item if isinstance(item, str) else dumps(item)}
    if item["type"] in revision.lacks:
        return {"type": "text", "text": f"[{item['type']}: {item.get('uri') or item['mimeType']}]"}
    return revision.trim(item)


def schema_check(schema: Any, name: str) -> Callable[[Any], Any]:
    """A hand-written schema as a converter that changes nothing."""
    from ..schema.validate.validator import keyword_check

    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError(f'{name} must have "type": "object"')
    return keyword_check(schema)


class ToolHandler(Handler):
    def schemas(self, given_input: Any, given_output: Any, structured: bool | None) -> Any:
        """Set up the checks, and return the input and output schema to list."""
        self.structured = structured is not False
        self.dump: Any = None  # checks a value against the output schema
        self.wraps = False
        if given_input is not None:
            check, bind = schema_check(given_input, "input_schema"), self.bind
            self.bind = lambda arguments: bind(check(arguments))
        input_schema = given_input or self.signature.input_schema
        if '"x-mcp-header"' in dumps(input_schema):
            from ..wire.headers import mirrored_parameters

            self.mirrored = mirrored_parameters(input_schema)
        if given_output is not None:
            check_output = schema_check(given_output, "output_schema")
            self.dump = lambda value: check_output(loads(encode(value)))
            return input_schema, given_output
        output = self.structured and self.signature.output(
            bool(structured), (Content, CallToolResult)
        )
        if not output:
            return input_schema, None
        schema, self.dump = output.schema, output.convert
        # Before 2026-07-28 only an object could be structured content.
        self.wraps = schema.get("type") != "object"
        if self.wraps:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            properties = {"result": schema}
            schema = {"type": "object", "properties": properties, "required": ["result"], **shared}
        return input_schema, schema

    def refusal(self, problems: Invalid) -> Exception:
        return ToolError(f"Invalid arguments:\n{problems}")

    def shape(self, value: Any, call: Call) -> Any:
        if isinstance(value, CallToolResult):
            return self._whole_result(value, call.revision)
        if self.dump:
            value = self._checked(value)
        elif isinstance(value, str):
            return f'"content":[{{"type":"text","text":{quote(value)}}}]'
        elif value is None or isinstance(value, Content):
            blocks = [content_block(value, call.revision)] if value else []
            return f'"content":{dumps(blocks, bulky=True)}'
        elif isinstance(value, (list, tuple)) and any(isinstance(v, Content) for v in value):
            blocks = [content_block(item, call.revision) for item in value]
            return f'"content":{dumps(blocks, bulky=True)}'
        # The value is encoded once, and serves as both the text and the structured content.
        data = str(value) if type(value) is int else dumps(value)
        text = data if data[0] == '"' else quote(data)
        content = f'"content":[{{"type":"text","text":{text}}}]'
        if not self.structured or "structuredContent" in call.revision.lacks:
            return content
        if self.wraps or data[0] != "{":
            return f'{content},"structuredContent":{{"result":{data}}}'
        return f'{content},"structuredContent":{data}'

    def _checked(self, value: Any) -> Any:
        try:
            return self.dump(value)
        except Invalid as problems:
            raise ToolError(f"The tool's result breaks its output schema:\n{problems}") from None

    def _whole_result(self, result: CallToolResult, revision: Revision) -> dict[str, Any]:
        data = result.structured_content
        if self.dump and not result.is_error:
            wrapped = self.wraps and isinstance(data, dict) and data.keys() == {"result"}
            data = self._checked(data["result"] if wrapped else data)
        if self.wraps and not result.is_error or data is not None and dumps(data)[0] != "{":
            data = {"result": data}
        blocks = [Content(item) if type(item) is dict else item for item in result.content or ()]
        content = [content_block(block, revision) for block in blocks]
        return revision.trim({**result, "content": content, "structuredContent": data}, "result")
