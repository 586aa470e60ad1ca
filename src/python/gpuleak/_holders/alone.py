"""Other threads wait while a search refers to the program's objects.

Otherwise one of them could drop an object, which would then be finalized late, and by the search.
"""

from collections.abc import Callable
from typing import TypeVar

from gpuleak import _heap

_Result = TypeVar("_Result")


class NotAloneError(Exception):
    """Other threads are running, so the search must let go. The text says why they are."""


def check_alone() -> None:
    if reason := _heap.why_not_alone():
        raise NotAloneError(reason)


def _emptied(error: BaseException) -> BaseException:
    """It keeps its text and the lines that it came through, and none of what was being read."""
    places, traceback = [], error.__traceback__
    while traceback:
        places.append(f"{traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}")
        traceback = traceback.tb_next
    vars(error)["__notes__"] = places
    error.__traceback__ = error.__context__ = error.__cause__ = None
    if isinstance(error, AttributeError):
        error.obj = None
    return error


def call_alone(function: Callable[[], _Result]) -> _Result:
    """Its result must not refer to the program's objects. Nor will its exception."""

    def call() -> _Result:
        try:
            check_alone()
            return function()
        except BaseException as error:
            raise _emptied(error) from None

    return _heap.alone(call)
