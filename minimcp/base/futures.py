"""The one kind of future: `concurrent.futures.Future`, which loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from concurrent.futures import Future


def new_future() -> Future[Any]:
    from concurrent.futures import Future

    return Future()


def fill_future(future: Future[Any], work: Callable[..., object], *arguments: Any) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)
