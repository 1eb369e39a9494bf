"""Names from the kinds of parallelism that are not built. They can be imported, but not used."""

from __future__ import annotations

from typing import Any, NoReturn

ONLY_DATA_PARALLEL = "Oarlock trains data-parallel only: use paddle.DataParallel."


def refusals(feature: str, names: str) -> dict[str, type]:
    """For each name, a class that raises when called. It serves `isinstance` and annotations."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"{cls.__name__} belongs to {feature}, which is not supported. {ONLY_DATA_PARALLEL}"
        )

    members = {"__new__": refuse, "__doc__": f"Part of {feature}, which is not supported."}
    return {name: type(name, (), members) for name in names.split()}
