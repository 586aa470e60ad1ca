"""What the agent tells the journal, and how it keeps its own failures away from the program."""

import json
import math
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar

import _gpuleak
from gpuleak import _heap

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Scalar = str | int | float | bool | None

LONGEST_TEXT = 4000
LONGEST_PARAMETER = 200
MOST_PARAMETERS = 200
DEEPEST_PARAMETER = 4


def blind_spot(text: str, *, unjudged: bool = False, warn: bool = False) -> None:
    _gpuleak.add_blind_spot(clean_text(text), unjudged, warn)


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {_heap.hide_secrets(str(error))}"


def is_programs(error: Exception) -> bool:
    """wandb stops a run by throwing exactly this into its thread, wherever that is."""
    return type(error) is Exception and not error.args


def guarded(
    what: str, *, unjudged: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result | None]]:
    """Turn an exception into one warning and a blind spot, and return None.

    The program's signal handlers wait until the call is over, so the exception is never theirs.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result | None]:
        @_heap.uninterrupted
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result | None:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if is_programs(error):
                    raise
                text = f"Could not {what} ({describe_error(error)}). Update gpuleak."
                blind_spot(text, unjudged=unjudged, warn=True)
                return None

        return call

    return decorate


def clean_text(text: str, longest: int = LONGEST_TEXT) -> str:
    """Text that C can hold, with no NUL and no lone surrogate, and no secret in its quotes."""
    text = _heap.hide_secrets_in_quotes(text[: 2 * LONGEST_TEXT].replace("\0", "\\x00"))
    return text[:longest].encode("utf-8", "backslashreplace").decode()


def clean_value(text: str) -> str:
    """The same for the program's data, such as a run's name, where a secret needs no quotes."""
    text = _heap.hide_secrets(text[:LONGEST_TEXT].replace("\0", "\\x00"))
    return clean_text(text, LONGEST_PARAMETER)


def _holder_key(key: str) -> str:
    """Fingerprints are made of it, so one with a secret is replaced by its fingerprints.

    So is one that has a string from the source, since it has too little of the statement to tell.
    """
    source = key.partition(" from ")[2]
    if _heap.hide_secrets_in_quotes(key) == key and "'" not in source and '"' not in source:
        return clean_text(key)
    return "#" + "".join(f"{number:016x}" for number in _heap.fingerprints(key[:LONGEST_TEXT]))


def _cleaned(value: object) -> object:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict):
        return {
            clean_text(name): _holder_key(item) if name == "key" else _cleaned(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return value


def encode(kind: str, /, **fields: object) -> str:
    # The reader skips a field that it does not know, so a wrong name would go unnoticed.
    if unknown := fields.keys() - _heap.RECORD_FIELDS[kind]:
        raise TypeError(f"a {kind} record has no {min(unknown)}")
    return json.dumps(_cleaned({"type": kind, **fields}), separators=(",", ":"), ensure_ascii=False)


def write(kind: str, /, **fields: object) -> None:
    _gpuleak.note(encode(kind, **fields))


def _scalar(value: object) -> Scalar:
    """A value as JSON can hold it. Only built-in types are read: a __repr__ is the user's code."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() <= 53 else hex(value)[:LONGEST_PARAMETER]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else float.__repr__(value)
    if isinstance(value, str):
        return clean_value(str.__str__(value))
    if isinstance(value, list | tuple):
        items = ("..." if isinstance(v, list | tuple) else str(_scalar(v)) for v in value[:20])
        return clean_value(f"[{', '.join(items)}]")
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return _scalar(value.item())  # type: ignore[attr-defined]
    return f"<{type(value).__name__}>"


def parameters(values: object, prefix: str = "", depth: int = 0) -> dict[str, Scalar]:
    """A mapping flattened to dotted keys and scalars, less whatever has a secret-looking key."""
    flat: dict[str, Scalar] = {}
    for key, value in values.items() if isinstance(values, Mapping) else ():
        name = str(_scalar(key))
        if len(flat) >= MOST_PARAMETERS:
            break
        if _heap.is_secret_key(name):
            continue
        if isinstance(value, Mapping) and depth < DEEPEST_PARAMETER:
            flat.update(parameters(value, f"{prefix}{name}.", depth + 1))
        else:
            flat[(prefix + name)[:LONGEST_PARAMETER]] = _scalar(value)
    return dict(list(flat.items())[:MOST_PARAMETERS])
