"""Runs a test with both clients."""

import asyncio
import contextlib
import inspect
import threading
import time

import pytest

from minimcp import (
    AsyncClient,
    Client,
    MCPError,
)


class OnALoop:
    """An AsyncClient behind blocking methods, so that one test serves both clients."""

    def __init__(self, *arguments, **options):
        self.client = AsyncClient(*arguments, **options)

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        try:
            self.connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.close()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def __getattr__(self, name):
        value = getattr(self.client, name)
        if not inspect.iscoroutinefunction(value):
            return value
        return lambda *a, **k: asyncio.run_coroutine_threadsafe(value(*a, **k), self.loop).result()


def client_threads():
    return [thread for thread in threading.enumerate() if thread.name == "minimcp-client"]


def threads_left_since(before):
    """The thread on which an AsyncClient closes ends just after `close` has returned."""
    for thread in set(client_threads()) - set(before):
        thread.join(1)
    return set(client_threads()) - set(before)


@pytest.fixture(params=[Client, OnALoop], ids=["blocking", "async"])
def make(request):
    before = client_threads()
    yield request.param
    assert not threads_left_since(before)


@pytest.fixture
def skip_time(monkeypatch):
    """A function that puts the clock forward, so that no test waits for a long time-out."""
    monotonic, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(skipped))
    return skipped.append


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(MCPError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value
