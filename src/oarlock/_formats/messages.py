"""The protocol-buffer messages of a `.pdmodel` file, with the fields that Oarlock uses."""

from __future__ import annotations

import functools
from typing import Any

_PACKAGE = "oarlock.pdmodel"

# Each field's number and type; `*` repeats it. Text and repeated messages are stated as bytes,
# which is the same on the wire. So a reader can count messages before they take memory.
_MESSAGES = {
    "Program": {"blocks": (1, "bytes*"), "version": (4, "Version")},
    "Version": {"number": (1, "int64")},
    "Block": {
        "index": (1, "int32"), "parent": (2, "int32"), "variables": (3, "bytes*"),
        "calls": (4, "bytes*"),
    },
    "Variable": {
        "name": (1, "bytes"), "type": (2, "Type"), "persists": (3, "bool"),
        "stops_gradient": (6, "bool"),
    },
    "Type": {"kind": (1, "int32"), "tensor": (3, "Holder"), "array": (4, "Holder")},
    "Holder": {"spec": (1, "Spec")},
    "Spec": {"dtype": (1, "int32"), "shape": (2, "int64*")},
    "Call": {
        "inputs": (1, "bytes*"), "outputs": (2, "bytes*"), "name": (3, "bytes"),
        "attributes": (4, "bytes*"),
    },
    "Slot": {"name": (1, "bytes"), "variables": (2, "bytes*")},
    "Attribute": {
        "name": (1, "bytes"), "kind": (2, "int32"), "int": (3, "int32"), "float": (4, "float"),
        "text": (5, "bytes"), "ints": (6, "int32*"), "floats": (7, "float*"),
        "texts": (8, "bytes*"), "bool": (10, "bool"), "bools": (11, "bool*"),
        "block": (12, "int32"), "long": (13, "int64"), "blocks": (14, "int32*"),
        "longs": (15, "int64*"), "doubles": (16, "double*"), "variable": (17, "bytes"),
        "variables": (18, "bytes*"), "double": (19, "double"), "scalar": (20, "bytes"),
        "scalars": (21, "bytes*"),
    },
    "Scalar": {
        "kind": (1, "int32"), "bool": (2, "bool"), "long": (3, "int64"), "double": (4, "double"),
        "complex": (5, "Complex"),
    },
    "Complex": {"real": (1, "double"), "imag": (2, "double")},
}  # fmt: skip

# By a message's `kind`, the field that holds its value.
ATTRIBUTE_FIELDS = {
    0: "int", 1: "float", 2: "text", 3: "ints", 4: "floats", 5: "texts", 6: "bool", 7: "bools",
    8: "block", 9: "long", 10: "blocks", 11: "longs", 12: "doubles", 13: "variable",
    14: "variables", 15: "double", 16: "scalar", 17: "scalars",
}  # fmt: skip
SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double", 4: "complex"}
TYPE_FIELDS = {7: "tensor", 13: "array"}


@functools.cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, message_factory  # Slow to import.

    file = descriptor_pb2.FileDescriptorProto(name=f"{_PACKAGE}.proto", package=_PACKAGE)
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.rstrip('*').upper()}")
    return message_factory.GetMessages([file])


def parsed(title: str, data: bytes) -> Any:
    """The message `title` that `data` holds. Raises ValueError if it holds none."""
    kind = _classes()[f"{_PACKAGE}.{title}"]
    try:
        return kind.FromString(data)
    except Exception:  # Which one differs between protobuf's versions and back ends.
        raise ValueError(f"a {title.lower()} cannot be decoded") from None


def encoded(title: str, /, **fields: Any) -> bytes:
    return _classes()[f"{_PACKAGE}.{title}"](**fields).SerializeToString()
