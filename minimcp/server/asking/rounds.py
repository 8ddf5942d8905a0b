"""Handlers that ask by returning, and the requests that bring the answers (basic/patterns/mrtr)."""

from __future__ import annotations

from typing import Callable

from ...core.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, MCPError, member
from ...core.primitives import LATER
from ...wire.codec import JsonObject, encode, loads
from ..call import Call, Dialogues
from .dialogue import WAITING_PREFIX, InputRequiredResult, dialogue_of, input_required
from .fitting import fit_question
from .state import open_state, purpose_of, seal_state

MAX_ROUNDS = 100


def ask_statelessly(
    dialogues: Dialogues,
    call: Call,
    result: InputRequiredResult,
    run: Callable[[Call, JsonObject], object],
) -> JsonObject:
    """The reply for a modern client. A legacy one is asked now, and the handler is `run` again."""
    state = result.request_state
    questions = {}
    for key, question in (result.input_requests or {}).items():
        questions[key] = fit_question(call, question)
    if not questions and state is None:
        raise ValueError("InputRequiredResult needs input_requests or request_state")
    if call.revision.modern:
        sealed = None if state is None else seal_state(dialogues, call, state)
        return input_required(questions, sealed)
    call.rounds += 1
    if call.rounds > MAX_ROUNDS:
        raise MCPError(INTERNAL_ERROR, f"The handler asked for input over {MAX_ROUNDS} times")
    call.request_state = loads(encode(state))
    dialogue = dialogue_of(dialogues, call)
    keys = list(questions)
    answers = {}

    def take(answer: JsonObject | MCPError) -> None:
        if isinstance(answer, MCPError):
            call.fail(answer)
        else:
            answers[keys.pop(0)] = answer
            go_on()

    def go_on() -> None:
        if keys:
            dialogue.ask(questions[keys[0]], take)
            return
        call.input_responses = answers
        # Every run gets the arguments as they came, as it would from a modern client.
        if call.method != "resources/read":
            call.arguments = loads(call.data)["params"].get("arguments") or {}
        try:
            run(call, call.arguments)
        except Exception as error:
            call.fail(error)

    go_on()
    return LATER


def continue_call(dialogues: Dialogues, call: Call) -> bool:
    """Take in the answers and state of a retry. True if a waiting handler now has the call."""
    state = member(call.params, "requestState", str, None)
    call.input_responses = member(call.params, "inputResponses", dict, None)
    for key in call.input_responses or ():
        member(call.params["inputResponses"], key, dict)
    if state is None:
        return False
    if not state.startswith(WAITING_PREFIX):
        call.request_state = open_state(dialogues, call, state)
        return False
    dialogue = dialogues.get(state)
    if dialogue and call.revision.modern and purpose_of(call) == purpose_of(dialogue.call):
        if dialogue.resumed(call, state):
            return True
    raise MCPError(INVALID_PARAMS, "requestState is spent, expired, or for another process")
