"""Reads what a link stores: where its tensors are, and whether each keeps more than it shows."""

import types
from contextlib import suppress
from typing import Any

from gpuleak._holders import inspecting
from gpuleak._holders.advice.case import Form, Shape
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.snapshot import UNREADABLE, Snapshot
from gpuleak._holders.torch_reader import GRAD_FN, TorchReader
from gpuleak._holders.vetoes import Sample

_SAMPLES = 48
_MOST_PARTS = 32
_DEEPEST = 3
_PLAIN = Shape(Form.PLAIN)
_NUMBERS = {id(cls) for cls in (int, float, bool, str, bytes, type(None))}


def _items(collection: Any) -> list[Any]:
    return list(inspecting.items(collection))


def _parts(value: Any) -> tuple[Form, list[tuple[Any, Any]]]:
    cls = type(value)
    if cls is dict:
        return Form.DICT, inspecting.entries(value)
    if cls is list or cls is tuple:
        return Form.LIST if cls is list else Form.TUPLE, [(None, item) for item in _items(value)]
    fields = inspecting.field_names(value)
    if is_a(value, tuple) and type(fields) is tuple:
        # A struct sequence cannot be made again from its fields, as a record is.
        form = Form.OPAQUE if inspecting.is_struct_sequence(value) else Form.RECORD
        return form, list(zip(fields, _items(value), strict=False))
    fields = inspecting.class_attribute(cls, "__dataclass_fields__")
    if type(fields) is dict and not inspecting.class_attribute(cls, "__post_init__"):
        table = inspecting.attributes(value)
        if table.keys() == fields.keys():
            return Form.RECORD, [(name, table[name]) for name in fields]
    if cls is types.SimpleNamespace:
        return Form.RECORD, inspecting.entries(inspecting.attributes(value))
    return Form.OPAQUE, []


def has_plain_keys(collection: Any) -> bool:
    def is_plain(key: object) -> bool:
        return id(type(key)) in _NUMBERS or (type(key) is tuple and all(map(is_plain, key)))

    keys = list(dict.keys(collection)) if is_a(collection, dict) else []
    return bool(keys) and all(map(is_plain, keys[-_SAMPLES:]))


def plain_parts(collection: Any) -> frozenset[object]:
    """The keys, fields and places that have a number or text in each of its latest items."""
    found: list[set[object]] = []
    for item in _items(collection)[-_SAMPLES:]:
        form, parts = _parts(item)
        plain = [(at, key) for at, (key, v) in enumerate(parts) if id(type(v)) in _NUMBERS]
        names = {key for _, key in plain if type(key) is str}
        found.append(names if form is Form.DICT else {*names, *(at for at, _ in plain)})  # type: ignore[arg-type]
    return frozenset(set.intersection(*found) if found else ())


class Shapes:
    def __init__(self, snapshot: Snapshot, viewed: set[int]) -> None:
        self._snapshot = snapshot
        self._viewed = {snapshot.block(block).address for block in viewed}
        self.samples: list[Sample] = []
        self.viewed_bytes = 0  # What the views show, estimated from those that were read.

    def stored(self, edges: dict[int, list[int]], are_items: bool) -> frozenset[Shape]:
        """Of a sample. A collection's items that hold no memory count too."""
        thing, values = self._snapshot.thing, []
        for source, targets in edges.items():
            values += (are_items and _items(thing(source))) or list(map(thing, targets))
        stride = len(values) // _SAMPLES + 1
        found = frozenset(self._of(value, _DEEPEST) for value in values[::-stride])
        self.viewed_bytes *= stride
        # However rare a type is, an edit has to allow for it.
        rare = {id(type(value)): value for value in values}
        for value in values[::-stride]:
            rare.pop(id(type(value)), None)
        return found | {self._of(value, _DEEPEST) for value in rare.values()}

    def _of(self, value: Any, depth: int) -> Shape:
        if id(type(value)) in _NUMBERS:
            return _PLAIN
        reader = self._snapshot.reader_of(value)
        if isinstance(reader, TorchReader):
            with suppress(*UNREADABLE):
                return self._of_tensor(reader, value)
        form, parts = _parts(value)
        if depth == 0 or len(parts) > _MOST_PARTS:
            return Shape(Form.OPAQUE)
        shapes = tuple((k if type(k) is str else None, self._of(v, depth - 1)) for k, v in parts)
        has_graph = any(shape.has_graph for _, shape in shapes)
        is_view = any(shape.is_view for _, shape in shapes)
        name = inspecting.class_name(type(value)) if form is Form.RECORD else ""
        return Shape(form, has_graph, is_view, shapes, name)

    def _of_tensor(self, reader: TorchReader, tensor: Any) -> Shape:
        used = reader.used_bytes(tensor)
        if used is None:
            return Shape(Form.OPAQUE)
        has_graph = any(step == GRAD_FN and to is not None for step, to in reader.hidden(tensor))
        is_view = not self._viewed.isdisjoint(reader.addresses(tensor))
        self.viewed_bytes += used * is_view
        self.samples.append(Sample(reader, tensor, has_graph, is_view))
        return Shape(Form.TENSOR, has_graph, is_view)
