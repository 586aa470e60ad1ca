"""DLPack's capsules, such as the base of what numpy.from_dlpack() makes of a JAX array."""

import datetime
from collections.abc import Iterable
from typing import Any

from gpuleak import _heap
from gpuleak._holders.cpp import AFTER_HEADER, WORD, word_at
from gpuleak._holders.readers import Address, Extent, Reader
from gpuleak._holders.torch_reader import OWN

# By a capsule's name, where its tensor has `manager_ctx`. One that has been used owns nothing.
_CONTEXT_AT = {
    b"dltensor": 6 * WORD,
    b"numpy_dltensor": 6 * WORD,
    b"dltensor_versioned": WORD,
    b"numpy_dltensor_versioned": WORD,
}
_LONGEST_NAME = 32


class _CapsuleReader(Reader):
    types = (type(datetime.datetime_CAPI),)

    def extents(self, _: Any) -> Iterable[Extent]:
        return ()

    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        """JAX's context begins with its array. Any other word there is the address of no object."""
        name = _heap.peek(word_at(id(thing) + AFTER_HEADER + WORD), _LONGEST_NAME)
        offset = _CONTEXT_AT.get(name.partition(b"\0")[0])
        array = offset and word_at(word_at(word_at(id(thing) + AFTER_HEADER) + offset))
        return [(OWN, Address(array))] if array else ()

    def is_array(self, _: Any) -> bool:
        return False


def capsules(_: type) -> Reader:
    return _CapsuleReader()
