"""A call that waits for the client's answers, in either era (basic/patterns/mrtr).

A legacy client is sent a request, and responds. A modern one gets an `input_required` result, and
sends its own request again with the answer. Either way, a random token leads the answer back.
"""

from __future__ import annotations

import os
import threading
from typing import Any, Callable, Union

from ...base.codes import SERVER_BUSY, SERVER_TIMEOUT
from ...core.jsonrpc import INTERNAL_ERROR, MCPError
from ...schema.signature import Interim
from ...wire.codec import JsonObject, encode
from ...wire.records import Record
from ..call import Call, Dialogues, LiveSession

WAITING_PREFIX = "waiting:"
_ANSWER_KEY = "answer"

Deliver = Callable[[Union[JsonObject, MCPError]], object]


class InputRequiredResult(Record, Interim):
    """Return this to ask without waiting. The handler runs again with `ctx.input_responses`,
    and with `ctx.request_state`: any JSON value, which the client can read but not change."""

    input_requests: JsonObject | None
    request_state: Any


def input_required(questions: JsonObject, state: str | None) -> JsonObject:
    fields = {"resultType": "input_required", "inputRequests": questions, "requestState": state}
    return {name: value for name, value in fields.items() if value}


def dialogue_of(dialogues: Dialogues, call: Call) -> Dialogue:
    if not (call.channel.streams or call.revision.modern):
        raise MCPError(INTERNAL_ERROR, "This connection cannot carry a question to the client")
    with dialogues.creating:
        if call.dialogue is None:
            call.dialogue = Dialogue(dialogues, call)
        return call.dialogue


class Dialogue:
    """The questions of one call, put one at a time."""

    def __init__(self, dialogues: Dialogues, call: Call) -> None:
        self.call = call
        self.current: Call | None = call  # the request to reply to; None between modern rounds
        self._dialogues = dialogues
        self._scheduler = call.channel.scheduler
        self._queue: list[tuple[JsonObject, Deliver]] = []
        self._token = ""
        self._outcome: JsonObject | BaseException | None = None
        self._failure: MCPError | None = None
        self._lock = threading.RLock()

    def ask(self, question: JsonObject, deliver: Deliver) -> None:
        """`deliver` gets the answer or an error, once."""
        with self._lock:
            self._queue.append((question, deliver))
            if self._failure or self.call.cancelled:
                self.abort(self._failure or MCPError(INTERNAL_ERROR, "The call is over"))
            else:
                self._advance()

    def conclude(self, outcome: JsonObject | BaseException) -> None:
        """The handler is done. Between rounds, its outcome waits for the client's return."""
        with self._lock:
            self._outcome = outcome
            if self.current is None:
                return
            self.abort(MCPError(INTERNAL_ERROR, "The call is over"))
            if isinstance(outcome, BaseException):
                self.current.fail(outcome)
                return
            try:
                self.current.reply(outcome)
            except Exception as error:  # It has no JSON form.
                self.current.fail(error)

    def abandon(self) -> None:
        """Nobody waits for the handler's result any more."""
        self._scheduler.cancel(self.call)
        self.abort(MCPError(INTERNAL_ERROR, "The call was cancelled"))

    def abort(self, error: MCPError) -> None:
        """Fail every question, now and later."""
        with self._lock:
            self._failure = error
            self._spend_token()
            while self._queue:
                _, deliver = self._queue.pop(0)
                deliver(error)

    def _spend_token(self) -> None:
        self._dialogues.pop(self._token, None)
        self._scheduler.timers.cancel(self)
        self._token = ""

    def _advance(self) -> None:
        request = self.current
        if self._token or request is None or not self._queue:
            return
        waiting = list(self._dialogues.values())
        held = sum(len(dialogue.call.data) for dialogue in [*waiting, self])
        if len(waiting) >= self._dialogues.max_waiting or held > self._scheduler.max_held:
            self.abort(MCPError(SERVER_BUSY, "Too many calls await an answer (max_waiting)"))
            return
        self._token = WAITING_PREFIX + os.urandom(24).hex()
        self._dialogues[self._token] = self
        self._scheduler.timers.set(self, self._dialogues.timeout, self._expire)
        question, _ = self._queue[0]
        if request.revision.modern:
            self.current = None
            request.reply(input_required({_ANSWER_KEY: question}, self._token))
        else:
            request.channel.send(encode({"jsonrpc": "2.0", "id": self._token, **question}))

    def _expire(self) -> None:
        if self.current is None:
            self.call.cancelled = True  # Its result can reach nobody now.
        self.abort(MCPError(SERVER_TIMEOUT, "The client did not answer in time (input_timeout)"))

    def _answered(self, answer: JsonObject | MCPError | None) -> None:
        """With no answer, the question is put again."""
        self._spend_token()
        if self._outcome is not None:
            self.conclude(self._outcome)
            return
        if answer is not None:
            _, deliver = self._queue.pop(0)
            deliver(answer)
        self._advance()

    def responded(self, response: JsonObject, session: LiveSession) -> None:
        """A legacy client's response."""
        answer = response.get("result")
        if not isinstance(answer, dict):
            error = response.get("error")
            reason = error.get("message") if isinstance(error, dict) else None
            answer = MCPError(INTERNAL_ERROR, f"The client gave no answer: {str(reason)[:500]}")
        with self._lock:
            asked = self._token == response["id"] and not self.call.revision.modern
            if asked and session is self.call.session:
                self._answered(answer)

    def resumed(self, retry: Call, token: str) -> bool:
        """A modern client's next round. False if the token is spent."""
        with self._lock:
            if token != self._token or self.current:
                return False
            self.current = retry
            retry.dialogue = self
            if retry.cancelled:
                self.abandon()
            else:
                self._answered((retry.input_responses or {}).get(_ANSWER_KEY))
            return True
