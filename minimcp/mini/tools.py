"""A function as a tool: its schemas, and the result for what it returns (server/tools)."""

from __future__ import annotations

from typing import Any, Callable

from ..core.jsonrpc import ToolError
from ..core.request import Request
from ..schema.problems import Invalid
from ..schema.signature import Signature
from ..wire.codec import BULKY, Encoded, JsonObject, encode, loads, quoted
from ..wire.records import CallToolResult, Content
from .handler import Handler, as_list, content_block


def schema_check(schema: Any, name: str) -> Callable[[Any], Any]:
    """A hand-written schema as a converter that changes nothing."""
    from ..schema.validate.validator import keyword_check

    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError(f'{name} must have "type": "object"')
    return keyword_check(schema)


class ToolHandler(Handler):
    convert: Callable[[Any], Any] | None = None  # checks a value against the output schema
    exact: type | None = None  # A value of just this type fits the schema as it is.
    wraps = False

    def __init__(
        self,
        signature: Signature,
        input_schema: JsonObject | None,
        output_schema: JsonObject | None,
        structured: bool | None,
    ) -> None:
        super().__init__(signature)
        self.structured = structured is not False
        self.output_schema = output_schema
        if input_schema is not None:
            check = schema_check(input_schema, "input_schema")
            self.bind = lambda arguments: signature.bind(check(arguments))
            self.input_schema = input_schema
        if output_schema is not None:
            check_output = schema_check(output_schema, "output_schema")
            self.convert = lambda value: check_output(loads(encode(value)))
        elif self.structured:
            self._describe_output(required=bool(structured))

    def _describe_output(self, required: bool) -> None:
        output = self.signature.output(required, (Content, CallToolResult))
        if output is None:
            return
        self.convert = output.convert
        self.output_schema = output.schema
        if self.signature.returns in (int, bool):
            self.exact = self.signature.returns
        # Before 2026-07-28 only an object could be structured content.
        if output.schema.get("type") != "object":
            self.wraps = True
            self.output_schema = {
                "type": "object",
                "properties": {"result": output.schema},
                "required": ["result"],
            }
            if "$defs" in output.schema:
                self.output_schema["$defs"] = output.schema.pop("$defs")

    def refusal(self, text: str) -> Exception:
        return ToolError(text)

    def result(self, request: Request, value: Any) -> JsonObject:
        if isinstance(value, CallToolResult):
            return self._whole_result(request, value)
        if self.convert is None:
            if isinstance(value, str):
                return {"content": [{"type": "text", "text": quoted(value)}]}
            if value is None:
                return {"content": []}
            items = as_list(value)
            if any(isinstance(item, Content) for item in items):
                return {"content": [content_block(item, request.revision) for item in items]}
        elif type(value) is not self.exact:
            value = self._checked(value)
        data = encode(value)
        text = loads(data) if data[:1] == b'"' else data.decode()
        if len(data) >= BULKY:
            value = Encoded(data)
            text = quoted(text)
        content = [{"type": "text", "text": text}]
        if not (self.structured and request.revision.has("structuredContent")):
            return {"content": content}
        if self.wraps or data[:1] != b"{":
            value = {"result": value}
        return {"content": content, "structuredContent": value}

    def _checked(self, value: Any) -> Any:
        try:
            return self.convert(value) if self.convert else value
        except Invalid as problems:
            raise ToolError(f"The tool's result breaks its output schema:\n{problems}") from None

    def _whole_result(self, request: Request, given: CallToolResult) -> JsonObject:
        value = given.structured_content
        wraps = self.wraps and not given.is_error
        if wraps and isinstance(value, dict) and list(value) == ["result"]:
            value = value["result"]
        if not given.is_error:
            value = self._checked(value)
        if wraps or value is not None and not encode(value).startswith(b"{"):
            value = {"result": value}
        content = []
        for item in given.content or ():
            block = Content(item) if type(item) is dict else item
            content.append(content_block(block, request.revision))
        own = request.revision.trim({"content": content, "structuredContent": value})
        return {name: item for name, item in given.items() if name != "structuredContent"} | own
