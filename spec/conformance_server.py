"""The tools, resources and prompts that the official conformance suite asks a server to have.

python spec/conformance_server.py PORT     (with no port, stdio)
uvicorn spec.conformance_server:app
"""

import base64
import io
import sys
import time
import wave
from dataclasses import dataclass
from typing import Annotated, Literal

from minimcp import (
    Audio,
    Context,
    Elicit,
    EmbeddedResource,
    Field,
    Image,
    InputRequiredResult,
    ListRoots,
    MCPServer,
    ResourceContents,
    Sample,
    ToolError,
)

server = MCPServer("conformance", version="1.0")
app = server.asgi_app()

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def embedded(uri, text, mime_type="text/plain"):
    return EmbeddedResource(resource=ResourceContents(uri=uri, mime_type=mime_type, text=text))


def form(**fields):
    return {"type": "object", "properties": fields}


def one_field(message, name, kind="string"):
    return Elicit(message, {**form(**{name: {"type": kind}}), "required": [name]})


# Results


@server.tool
def test_simple_text():
    """Returns text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content():
    """Returns an image."""
    return Image(data=PIXEL)


@server.tool
def test_audio_content():
    """Returns a moment of silence."""
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16))
    return Audio(data=sound.getvalue())


@server.tool
def test_embedded_resource():
    """Returns a resource."""
    return embedded("test://embedded-resource", "This is an embedded resource content.")


@server.tool
def test_multiple_content_types():
    """Returns text, an image and a resource."""
    data = embedded("test://mixed-content-resource", '{"test":"data"}', "application/json")
    return ["Multiple content types test:", Image(data=PIXEL), data]


@server.tool
def test_error_handling():
    """Fails."""
    raise ToolError("This tool intentionally returns an error for testing")


@server.tool
def test_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    """Has its argument mirrored into a header."""
    return region


# Notifications


@server.tool
def test_tool_with_logging(ctx: Context):
    """Logs three times."""
    for text in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        ctx.info(text)
        time.sleep(0.05)
    return "Logged."


server.add_tool(test_tool_with_logging, "test_logging_tool")


@server.tool
def test_tool_with_progress(ctx: Context):
    """Reports progress three times."""
    for done in (0, 50, 100):
        ctx.report_progress(done, 100)
        time.sleep(0.05)
    return "Done."


@server.tool
def test_trigger_tool_change():
    """Adds a tool and removes it."""
    server.add_tool(test_simple_text, "passing_tool")
    server.remove_tool("passing_tool")


@server.tool
def test_trigger_prompt_change():
    """Adds a prompt and removes it."""
    server.add_prompt(test_simple_prompt, "passing_prompt")
    server.remove_prompt("passing_prompt")


# Questions for which the handler waits


@dataclass
class Account:
    username: str
    email: str


@dataclass
class Profile:
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


def outcome(answer):
    return f"Elicitation completed: action={answer.action}, content={answer.content}"


@server.tool
async def test_sampling(prompt: str, ctx: Context):
    """Asks the client's model."""
    return f"LLM response: {(await ctx.sample(prompt, max_tokens=100)).text}"


@server.tool
def test_missing_capability(ctx: Context):
    """Needs sampling."""
    return ctx.sample("Say something.").text


@server.tool
def test_elicitation(message: str, ctx: Context):
    """Asks the user."""
    return outcome(ctx.elicit(message, Account))


@server.tool
def test_streaming_elicitation(ctx: Context):
    """Reports progress, then asks the user."""
    ctx.report_progress(1)
    return outcome(ctx.elicit("Who are you?", Account))


@server.tool
def test_elicitation_sep1034_defaults(ctx: Context):
    """Asks with a default for each field."""
    return outcome(ctx.elicit("Check your profile.", Profile))


@server.tool
def test_elicitation_sep1330_enums(ctx: Context):
    """Asks with each kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    choices = form(
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )
    return outcome(ctx.elicit("Choose.", choices))


# Questions that keep no state in the server

NAME = one_field("What is your name?", "name")
CONFIRM = one_field("Please confirm", "ok", "boolean")
GREETING = Sample("Generate a greeting", max_tokens=50)


def unanswered(ctx, state=None, **questions):
    """The result that asks these questions, or None if the client has answered them all."""
    if questions.keys() <= (ctx.input_responses or {}).keys() and ctx.request_state == state:
        return None
    return InputRequiredResult(input_requests=questions, request_state=state)


@server.tool
def test_input_required_result_elicitation(ctx: Context):
    """Asks for a name."""
    if asking := unanswered(ctx, user_name=NAME):
        return asking
    answer = NAME.read(ctx.input_responses["user_name"])
    return f"Hello, {answer.data['name']}!" if answer.data else "Hello!"


@server.tool
def test_input_required_result_sampling(ctx: Context):
    """Asks the client's model."""
    question = Sample("What is the capital of France?", max_tokens=100)
    asking = unanswered(ctx, capital_question=question)
    return asking or question.read(ctx.input_responses["capital_question"]).text


@server.tool
def test_input_required_result_list_roots(ctx: Context):
    """Asks for the client's roots."""
    asking = unanswered(ctx, client_roots=ListRoots())
    return asking or str(ListRoots().read(ctx.input_responses["client_roots"]).roots)


@server.tool
def test_input_required_result_request_state(ctx: Context):
    """Asks, with signed state."""
    return unanswered(ctx, "asked", confirm=CONFIRM) or "state-ok"


server.add_tool(
    test_input_required_result_request_state, "test_input_required_result_tampered_state"
)


@server.tool
def test_input_required_result_multiple_inputs(ctx: Context):
    """Asks three things at once."""
    asking = unanswered(ctx, "asked", user_name=NAME, greeting=GREETING, client_roots=ListRoots())
    return asking or f"Got {len(ctx.input_responses)} answers."


@server.tool
def test_input_required_result_multi_round(ctx: Context):
    """Asks one thing, then another."""
    if ctx.request_state != 2 and (asking := unanswered(ctx, 1, step1=NAME)):
        return asking
    colour = one_field("What is your favorite color?", "color")
    return unanswered(ctx, 2, step2=colour) or "Both steps are done."


@server.tool
def test_input_required_result_capabilities(ctx: Context):
    """Asks only what the client can answer."""
    questions = {"elicitation": NAME, "sampling": GREETING, "roots": ListRoots()}
    possible = {key: item for key, item in questions.items() if key in ctx.client_capabilities}
    return unanswered(ctx, **possible) or "Nothing is left to ask."


@server.prompt
def test_input_required_result_prompt(ctx: Context):
    """Asks for its context."""
    question = one_field("What context should the prompt use?", "context")
    asking = unanswered(ctx, user_context=question)
    return asking or f"Use {question.read(ctx.input_responses['user_context']).data}."


# Resources and prompts


@server.resource("test://static-text", mime_type="text/plain")
def static_text():
    """Some text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
def static_binary():
    """A pixel."""
    return PIXEL


@server.resource("test://watched-resource")
def watched():
    """The time."""
    return time.ctime()


@server.resource("test://template/{id}/data")
def template_data(id: str):
    """Data for an id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@server.prompt
def test_simple_prompt():
    """Has no arguments."""
    return "This is a simple prompt for testing."


@server.prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    """Has two arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    """Embeds a resource."""
    resource = embedded(resourceUri, "Embedded resource content for testing.")
    return [resource, "Please process the embedded resource above."]


@server.prompt
def test_prompt_with_image():
    """Shows an image."""
    return [Image(data=PIXEL), "Please analyze the image above."]


@server.completion
def suggest(ref, argument, context):
    return [word for word in ("paris", "park", "party") if word.startswith(argument.value)]


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
