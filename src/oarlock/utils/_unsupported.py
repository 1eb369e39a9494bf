"""Names of features that are not built. Libraries can import them, but nobody can use them."""

from __future__ import annotations

from typing import Any, NoReturn


class Unsupported:
    """Its subclasses raise when called. They serve `isinstance`, annotations and inheritance."""

    _feature: str
    _advice: str

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        message = f"{cls.__name__} belongs to {cls._feature}, which is not supported."
        raise NotImplementedError(f"{message} {cls._advice}".strip())


def refusals(feature: str, names: str, advice: str = "") -> dict[str, type]:
    """An `Unsupported` class for each of the names."""
    members = {"_feature": feature, "_advice": advice, "__doc__": f"Part of {feature}."}
    return {name: type(name, (Unsupported,), members) for name in names.split()}
