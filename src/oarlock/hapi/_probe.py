"""Running a network once, to see what its layers do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from ..autograd import no_grad
from ..nn import Layer


def probe(
    net: Layer, inputs: list[Any], layers: Iterable[Layer], hook: Callable[..., None]
) -> None:
    """Evaluate `net`, calling `hook(layer, inputs, outputs)` after each of `layers`.

    The network is left as it was.
    """
    with ExitStack() as undo, no_grad():
        for layer in net.sublayers(include_self=True):
            undo.callback(setattr, layer, "training", layer.training)
        for layer in layers:
            undo.callback(layer.register_forward_post_hook(hook).remove)
        net.eval()
        net(*inputs)


def print_table(header: list[str], rows: list[list[Any]], *footers: list[str]) -> None:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) + 4 for column in zip(*cells)]
    first, *lines = ("".join(map(str.center, row, widths)) for row in cells)
    thin, thick = "-" * sum(widths), "=" * sum(widths)
    print(thin, first, thick, *lines, thick, sep="\n")
    for footer in footers:
        print(*footer, thin, sep="\n")
