"""JAX: its arena tells nobody what it hands out, so its live arrays are listed instead.

A census is taken at each boundary, before each search, and as arrays are made, ever more rarely.
"""

import atexit
import os
import sys
import threading
import weakref
from collections import Counter
from typing import Any, NamedTuple

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import mid_run, scopes
from gpuleak._agent.counts import CPU
from gpuleak._agent.records import blind_spot, guarded

# The next census waits for this share of the arrays made so far, and for a share of those
# that are live, which is what it costs.
_SHARE_OF_MADE = 32
_SHARE_OF_LIVE = 16
# Once so many in a row have found no more bytes than the one before, it waits for a larger share,
# unless a count of the arrays' elements comes to more than any of them found.
_STEADY_CENSUSES = 8
_STEADY_SHARE_OF_MADE = 4
# A brief rise must be seen in several steps. So counts wait for this smaller share, though for so
# many times the live arrays, and the censuses after them for a share of the rise so far.
_LEAST_SHARE_OF_MADE = 256
_MADE_PER_COUNTED = 2
_SHARE_OF_RISE = 8
_PATIENCE_SECONDS = 5


# Asking for the address of an array that is still being computed may wait for that, with the GIL
# held, while the computation waits to call Python. So such an array gets addresses that no memory
# has, until a later census. _holders/jax_reader.py looks them up here, by the array's id.
_FIRST_PLACEHOLDER = 1 << 60
placeholders: dict[int, list[int]] = {}


class _Part(NamedTuple):
    shard: int  # Among the array's shards.
    size: int
    device: Any
    number: int


def _backends() -> Any:
    """Those that the program has started. jax.live_arrays() would start them."""
    return sys.modules["jax._src.xla_bridge"]._backends


def _shards(array: Any) -> Any:
    """JAX makes an object for each when they are first asked for, which one alone does not need."""
    return [array] if len(array.sharding.device_set) == 1 else array._arrays


def _list_parts(array: Any) -> list[_Part]:
    parts = []
    for index, shard in enumerate(_shards(array)):
        (device,) = shard.sharding.device_set
        if device.platform == "cpu":
            parts.append(_Part(index, shard.nbytes, device, CPU))
        elif "host" not in str(shard.sharding.memory_kind):
            parts.append(_Part(index, shard.nbytes, device, device.local_hardware_id))
    return [part for part in parts if part.size]


class _Census:
    """Between censuses it refers to no client, array or device, so that each can be freed."""

    def __init__(self) -> None:
        self._is_stopped = False
        self._lock = threading.Lock()
        self._arrays: dict[int, tuple[weakref.ref[Any], list[int]]] = {}  # By id, with addresses.
        self._sizes: dict[int, int] = {}  # By id too.
        self._users: Counter[int] = Counter()  # Several arrays may share one buffer.
        self._sites: dict[tuple[object, int], int] = {}
        self._parts: dict[tuple[object, ...], list[_Part]] = {}  # Of this census's arrays.
        self._devices: set[int] = set()
        self._made = self._bytes = self._steady = 0
        self._most_elements = 0
        self._quiet_until = 0  # Or when the latest quiet time ended.
        self._next_placeholder = _FIRST_PLACEHOLDER

    def take_if_due(self) -> None:
        if _gpuleak.census_is_due():
            self.take(is_optional=True)

    @guarded("list JAX's arrays", unjudged=True)
    def take(self, *, is_optional: bool = False) -> None:
        patience = 0 if is_optional else _PATIENCE_SECONDS
        if self._has_started() and self._lock.acquire(timeout=patience):
            try:
                _heap.quietly(_heap.alone, self._take)
            finally:
                self._parts.clear()
                self._lock.release()

    def stop_in_child(self) -> None:
        """JAX does not survive a fork once it has started, and its locks may be held for good."""
        self._is_stopped = self._is_stopped or self._has_started()
        _gpuleak.census_after(0, 0, 0)

    def _has_started(self) -> bool:
        return not self._is_stopped and bool(_backends() or self._arrays)

    def _list_live(self) -> dict[int, Any]:
        """A client lives on after clear_backends() for as long as any of its arrays does."""
        clients = list(_backends().values())
        live = {id(array): array for client in clients for array in client.live_arrays()}
        for key, (reference, _) in self._arrays.items():
            if key not in live and (array := reference()) is not None and not array.is_deleted():
                client = next(iter(array.sharding.device_set)).client
                if client not in clients:
                    clients.append(client)
                    live.update((id(each), each) for each in client.live_arrays())
        return live

    def _schedule(self, made: int, live: int) -> None:
        """While the job is steady, the bridge counts elements between censuses, which is cheap."""
        if self._steady >= _STEADY_CENSUSES:
            self._quiet_until = made + made // _STEADY_SHARE_OF_MADE
            wait, until = live * _MADE_PER_COUNTED, self._quiet_until
        else:
            self._quiet_until = min(self._quiet_until, made)
            wait, until = (made - self._quiet_until) // _SHARE_OF_RISE, 0
        wait = min(max(wait, made // _LEAST_SHARE_OF_MADE), made // _SHARE_OF_MADE)
        _gpuleak.census_after(max(1, wait, live // _SHARE_OF_LIVE), until, self._most_elements)

    def _take(self) -> None:
        live = self._list_live()
        for key, (array, _) in list(self._arrays.items()):
            if key not in live or array() is None:
                self._forget(key)
        found = 0
        for key in [*placeholders, *(key for key in live if key not in self._arrays)]:
            try:
                if key in placeholders:
                    self._settle(live[key])
                else:
                    found += self._add(live[key])
            except Exception as error:
                # Its computation may have failed, or another thread may just have donated it.
                if not isinstance(error, RuntimeError) and not live[key].is_deleted():
                    raise

        made = _gpuleak.arrays_made()
        if live and not made:
            blind_spot(
                "This version of JAX does not say when it makes an array, so growth inside a run "
                "is not seen. Update gpuleak.",
                unjudged=True,
            )
        unseen = max(made - self._made - found, 0)
        self._made = made
        before, self._bytes = self._bytes, sum(self._sizes.values())
        self._steady = self._steady + 1 if self._bytes <= before else 0
        earlier = self._most_elements if self._steady else 0
        self._most_elements = max(_gpuleak.count_elements(), earlier)
        self._schedule(made, len(live))
        for device in self._devices:
            _gpuleak.census_done(device, unseen)

    def _forget(self, key: int) -> None:
        self._sizes.pop(key, None)
        for placeholder in placeholders.pop(key, ()):
            _gpuleak.census_moved(placeholder, 0)
        for address in self._arrays.pop(key)[1]:
            self._users[address] -= 1
            if not self._users[address]:
                del self._users[address]
                _gpuleak.census_moved(address, 0)

    def _use(self, array: Any, address: int) -> None:
        self._users[address] += 1
        self._arrays[id(array)][1].append(address)

    def _parts_of(self, array: Any) -> list[_Part]:
        """Many arrays are laid out alike, and a size takes long to work out."""
        layout = array.shape, array.dtype, array.sharding
        parts = self._parts.get(layout)
        if parts is None:
            parts = self._parts[layout] = _list_parts(array)
        return parts

    def _add(self, array: Any) -> bool:
        """Whether it has memory that is new."""
        is_ready, parts = array.is_ready(), self._parts_of(array)
        # Only a real address shows whether hooks count the device's arrays already.
        if not is_ready and not self._devices.issuperset([part.number for part in parts]):
            return False
        self._arrays[id(array)] = weakref.ref(array), []
        self._sizes[id(array)] = sum(part.size for part in parts)
        shards = _shards(array) if is_ready else ()
        is_new = False
        for shard, size, device, number in parts:
            address = shards[shard].unsafe_buffer_pointer() if is_ready else self._next_placeholder
            if address not in self._users:
                if not _gpuleak.census_found(address, size, self._site(array.traceback, number)):
                    continue
                is_new = True
                if number not in self._devices:
                    self._note_device(device, number)
            if is_ready:
                self._use(array, address)
            else:
                placeholders.setdefault(id(array), []).append(address)
                self._next_placeholder += size
        return is_new

    def _settle(self, array: Any) -> None:
        if not array.is_ready():
            return
        shards = _shards(array)
        addresses = [shards[part.shard].unsafe_buffer_pointer() for part in self._parts_of(array)]
        for placeholder, address in zip(placeholders.pop(id(array)), addresses, strict=True):
            is_shared = address in self._users
            if _gpuleak.census_moved(placeholder, 0 if is_shared else address) or is_shared:
                self._use(array, address)

    def _site(self, traceback: Any, device: int) -> int:
        site = self._sites.get((traceback, device))
        if site is None:
            frames = [
                (os.fsencode(f.file_name), f.function_name.rpartition(".")[2], max(f.line_num, 0))
                for f in (traceback.frames if traceback else ())
            ]
            site = self._sites[traceback, device] = _gpuleak.census_site(device, frames)
        return site

    def _note_device(self, device: Any, number: int) -> None:
        """The arena is full long before the GPU is, which the forecast must know."""
        self._devices.add(number)
        if limit := (device.memory_stats() or {}).get("bytes_limit"):
            _gpuleak.note_limit(number, limit)


def _adapt(_: Any) -> None:
    census = _Census()
    _gpuleak.count_arrays(sys.modules["jax._src.array"].ArrayImpl)
    scopes.checks.append(census.take)
    mid_run.at_safe_points.append(census.take_if_due)
    os.register_at_fork(after_in_child=census.stop_in_child)
    # JAX empties its caches at exit, which would pass for the program's giving their memory back.
    # Later handlers run earlier.
    atexit.register(scopes.conclude)


READS_MEMORY = True
HOOKS = {"jax": _adapt}
