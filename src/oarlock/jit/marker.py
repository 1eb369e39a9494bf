"""Marks that tell `to_static` how to treat a function or a class of layers."""

from __future__ import annotations

from typing import Any

from .api import not_to_static

__all__ = ["not_to_static", "unified"]


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """Declare that `fn`, or a layer's `forward`, serves both modes and needs no rewriting.

    `for_ast` concerns `full_graph=True`. Without that nothing is rewritten, so `for_sot` is a hint.
    """
    if fn is None:
        return lambda fn: unified(fn, for_ast=for_ast)
    if for_ast:
        not_to_static(vars(fn).get("forward") if isinstance(fn, type) else fn)
    return fn
