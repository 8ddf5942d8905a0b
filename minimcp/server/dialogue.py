"""Putting a handler's questions to the client, in either era (basic/patterns/mrtr).

A legacy client is sent a request, and responds. A modern one gets an `input_required` result, and
sends its own request again with the answer. Either way, a random token leads the answer back.
"""

from __future__ import annotations

import _thread
import os

from ..base.codes import SERVER_BUSY, SERVER_TIMEOUT
from ..core.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, MISSING_CAPABILITY, MCPError, member
from ..wire.codec import encode, loads
from .questions import QUESTION_METHODS, Question, fit_question
from .state import open_state, purpose_of, seal_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call, Channel
    from .context import InputRequiredResult
    from .handler import Handler

_WAITING_PREFIX = "waiting:"
_ANSWER_KEY = "answer"
_dialogue_creation = _thread.allocate_lock()


def _question_for(call: Call, question: dict[str, Any]) -> dict[str, Any]:
    """The question in the call's revision, if the client has said that it can answer."""
    method, params = question["method"], question.get("params") or {}
    if method not in QUESTION_METHODS:
        raise ValueError(f"a question's method is one of {QUESTION_METHODS}, not {method!r}")
    if call.method == "completion/complete":
        raise MCPError(INTERNAL_ERROR, "Only tools, prompts and resources can ask questions")
    if not call.revision.modern and call.session.unavailable:
        raise call.session.unavailable
    name = method.partition("/")[0]
    declared = None if method in call.revision.lacks else call.capabilities.get(name)
    feature = "tools" if "tools" in params or "toolChoice" in params else None
    if name == "elicitation":
        feature = params.get("mode", "form")
        if isinstance(declared, dict) and (
            not declared or "elicitation.mode" in call.revision.lacks
        ):
            declared = {"form": {}}  # client/elicitation, "Capabilities"
    if not isinstance(declared, dict) or feature and feature not in declared:
        required: Any = {"requiredCapabilities": {name: {feature: {}} if feature else {}}}
        raise MCPError(MISSING_CAPABILITY, f"This needs a client that supports {name}", required)
    return {"method": method, "params": fit_question(name, loads(encode(params)), call.revision)}


class Dialogue:
    """The questions of one call, put one at a time."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.engine = call.core
        self.current: Call | None = call  # the request to reply to; None between modern rounds
        self._queue: list[tuple[dict[str, Any], Callable[[Any], object]]] = []
        self._token: str | None = None
        self._outcome: Any = None
        self._failure: MCPError | None = None
        self._lock = _thread.RLock()
        call.on_cancel += (lambda: self.abort(MCPError(INTERNAL_ERROR, "The call was cancelled")),)

    def ask(self, question: dict[str, Any], deliver: Callable[[Any], object]) -> None:
        """`deliver` gets the answer or an MCPError, once."""
        with self._lock:
            self._queue.append((question, deliver))
            if self._failure or self.call.cancelled:
                return self.abort(self._failure or MCPError(INTERNAL_ERROR, "The call is over"))
            self._advance()

    def conclude(self, outcome: Any) -> None:
        """The handler is done. Between rounds, its outcome waits for the client's return."""
        with self._lock:
            self._outcome = outcome
            if self.current:
                self.abort(MCPError(INTERNAL_ERROR, "The call is over"))
                self.current.answer(outcome)

    def abort(self, error: MCPError) -> None:
        with self._lock:
            self._failure = error
            self._spend_token()
            while self._queue:
                self._queue.pop(0)[1](error)

    def _spend_token(self) -> None:
        self.engine.dialogues.pop(self._token or "", None)
        self.engine.runtime.timers.cancel(self)
        self._token = None

    def _advance(self) -> None:
        request, server = self.current, self.engine.server
        if self._token or request is None or not self._queue:
            return
        if len(self.engine.dialogues) >= server.max_waiting:
            return self.abort(MCPError(SERVER_BUSY, "Too many calls await an answer (max_waiting)"))
        token = self._token = _WAITING_PREFIX + os.urandom(24).hex()
        self.engine.dialogues[token] = self
        self.engine.runtime.timers.set(self, server.input_timeout, self._expire)
        question = self._queue[0][0]
        if request.revision.modern:
            self.current = None
            request.reply(_input_required({_ANSWER_KEY: question}, token))
        else:
            request.channel.send(encode({"jsonrpc": "2.0", "id": token, **question}))

    def _expire(self) -> None:
        if self.current is None:
            self.call.cancelled = True  # Its result can reach nobody now.
        self.abort(MCPError(SERVER_TIMEOUT, "The client did not answer in time (input_timeout)"))

    def _answered(self, answer: Any) -> None:
        """With no answer, the question is put again."""
        self._spend_token()
        if self._outcome is not None:
            return self.conclude(self._outcome)
        if answer is not None:
            self._queue.pop(0)[1](answer)
        self._advance()

    def responded(self, response: dict[str, Any], channel: Channel) -> None:
        """A legacy client's response."""
        result, error = response.get("result"), response.get("error")
        if not isinstance(result, dict):
            reason = error.get("message") if isinstance(error, dict) else None
            result = MCPError(INTERNAL_ERROR, f"The client gave no answer: {str(reason)[:500]}")
        with self._lock:
            asked = self._token == response["id"] and not self.call.revision.modern
            if asked and channel.session is self.call.session:
                self._answered(result)

    def resumed(self, retry: Call, token: str) -> bool:
        """A modern client's next round. False if the token is not this caller's for this call."""
        with self._lock:
            if token != self._token or self.current or purpose_of(retry) != purpose_of(self.call):
                return False
            self.current = retry
            retry.on_cancel += (self.call.abandon,)
            if retry.cancelled:
                self.call.abandon()
            else:
                self._answered((retry.input_responses or {}).get(_ANSWER_KEY))
            return True


def _input_required(questions: dict[str, Any], state: str | None) -> dict[str, Any]:
    fields = {"resultType": "input_required", "inputRequests": questions, "requestState": state}
    return {name: value for name, value in fields.items() if value}


def _dialogue_of(call: Call) -> Dialogue:
    with _dialogue_creation:
        call.dialogue = call.dialogue or Dialogue(call)
    return call.dialogue  # type: ignore[no-any-return]


def _check_reachable(call: Call) -> None:
    if not (call.channel.streams or call.revision.modern):
        raise MCPError(INTERNAL_ERROR, "This connection cannot carry a question to the client")


def ask_and_wait(call: Call, question: Question, deliver: Callable[[Any], object]) -> None:
    lane, runtime = call.lane, call.core.runtime
    if lane is None or runtime.serial and lane is runtime.threads or call.channel.solo:
        raise MCPError(
            INTERNAL_ERROR,
            "A handler cannot wait for an answer under serial=True or handle(), since nothing"
            " else could run: return InputRequiredResult instead",
        )
    message = _question_for(call, question)
    _check_reachable(call)

    def resume(answer: Any) -> None:
        lane.occupy()
        try:
            answer = answer if isinstance(answer, MCPError) else question.read(answer)
        except Exception as error:
            answer = error
        deliver(answer)

    lane.release()  # Waiting calls have a cap of their own, and starve no others.
    _dialogue_of(call).ask(message, resume)


def ask_statelessly(call: Call, result: InputRequiredResult, handler: Handler) -> Any:
    """The reply for a modern client. A legacy one is asked now, and the handler runs again."""
    state = result.request_state
    questions = {key: _question_for(call, q) for key, q in (result.input_requests or {}).items()}
    if not questions and state is None:
        raise ValueError("InputRequiredResult needs input_requests or request_state")
    if call.revision.modern:
        return _input_required(questions, None if state is None else seal_state(call, state))
    _check_reachable(call)
    call.rounds += 1
    if call.rounds > 100:
        raise MCPError(INTERNAL_ERROR, "The handler asked for input over 100 times")
    dialogue, answers, keys = _dialogue_of(call), {}, list(questions)
    call.request_state = loads(encode(state))

    def ask_next(answer: Any = None) -> None:
        try:
            if isinstance(answer, MCPError):
                raise answer
            if answer is not None:
                answers[keys.pop(0)] = answer
            if keys:
                return dialogue.ask(questions[keys[0]], ask_next)
            call.input_responses = answers
            # Every run gets the arguments as they came, as it would from a modern client.
            if call.method != "resources/read":
                call.arguments = loads(call.data)["params"].get("arguments") or {}
            handler.schedule(call)
        except MCPError as error:
            call.answer(error)

    return ask_next()


def continue_call(call: Call) -> bool:
    """Take in the answers and state of a retry. True if a waiting handler now has the call."""
    state = member(call.params, "requestState", str, None)
    call.input_responses = member(call.params, "inputResponses", dict, None)
    for key in call.input_responses or ():
        member(call.params["inputResponses"], key, dict)
    if state is None or not state.startswith(_WAITING_PREFIX):
        call.request_state = None if state is None else open_state(call, state)
        return False
    dialogue = call.core.dialogues.get(state)
    if not (dialogue and call.revision.modern and dialogue.resumed(call, state)):
        raise MCPError(INVALID_PARAMS, "requestState is spent, expired, or for another process")
    return True
