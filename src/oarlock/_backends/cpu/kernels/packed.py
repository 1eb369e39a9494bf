"""Products with weights of 8 or 4 bits, which stay packed until they are in registers.

A vector of 32-bit words holds several vectors of levels: one in each field of its words. The other
operand is put in that order first.
"""

from __future__ import annotations

import functools
import itertools
import operator

import numpy as np

from ...._core.dims import larger
from ...._core.dtypes import bfloat16, float16, float32, int32
from ...._core.shapes import Spec
from ...._primitives.activation import multiply_add
from ...._primitives.packed import TILE, packed_matmul
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import Pointer
from ..kernel import At, block_size
from ..lowering import expect, lowers
from ..plan import Plan
from .formulas import traced
from .loops import as_matrix, elementwise, reshaped, with_runs
from .streaming import LOOK_AHEAD, UNIT_BYTES, batches, stream

_CHAINS = 4  # Sums under way at once. Two measured 15% slower, and eight 4%.
_UNIT_ROWS = 16


def _fields(words: Value, bits: int) -> list[Value]:
    """The levels, times `2 ** (32 - bits)`: each is moved to the top of its word."""
    signed = words ^ sum(1 << top for top in range(bits - 1, 32, bits))
    return [((signed << n) & -(1 << 32 - bits)).to("float") for n in range(32 - bits, -1, -bits)]


def _emit_in_fields(b: Builder, bits: int, *, x: Pointer, out: Pointer, depth: Value) -> None:
    """Each tile's inputs by field, then by word, and as much smaller as the levels are larger."""
    inputs = np.arange(TILE).reshape(-1, 16 // bits, 8).swapaxes(1, 2)  # As their codes lie.
    order = inputs.reshape(-1, 32 // bits).T.ravel().tolist()
    for start in b.range(0, depth, TILE, "tiles"):
        tile = (x + start).load(TILE) * 2.0 ** (bits - 32)
        (out + start).store(tile.shuffle(tile, order), TILE)


def _tile_sums(
    b: Builder, bits: int, zero: Value, codes: Pointer, inputs: list[Pointer], *tiles: Value
) -> list[Value]:
    """The products of a range of tiles with each of `inputs`: for each output, then each input."""
    width, words, lanes = 16 // bits, TILE * bits // 32, zero.type.lanes
    chains = max(_CHAINS // (width * len(inputs)), 1)
    sums = [[[b.variable(zero) for _ in range(chains)] for _ in inputs] for _ in range(width)]
    for tile in b.range(tiles[0], tiles[1], hint="tiles"):
        start, rows = codes + tile * (width * words), [x + tile * TILE for x in inputs]
        for line in range(0, width * words, 16):
            (start + (line + LOOK_AHEAD // 4)).prefetch()
        for word, output in itertools.product(range(0, words, lanes), range(width)):
            fields = _fields((start + (output * words + word)).load(lanes), bits)
            for (field, levels), (row, own) in itertools.product(
                enumerate(fields), zip(rows, sums[output])
            ):
                total, factor = own[field % chains], (row + (field * words + word)).load(lanes)
                total.value = levels.multiply_add(factor, total.value)
    return [
        functools.reduce(operator.add, (chain.value for chain in own))
        for own in itertools.chain(*sums)
    ]


def _emit_packed_dots(
    b: Builder,
    bits: int,
    *,
    x: Pointer,
    weight: Pointer,
    scale: Pointer,
    bias: Pointer,
    out: Pointer,
    steps: list[Value],
    rows: Value,
    columns: Value,
    groups: Value,
    tiles: Value,
) -> None:
    """`tiles` is how many are in a group."""
    (scale_step, bias_step, out_step), depth = steps, groups * tiles * TILE
    zero = b.constant(0, Type("float", min(b.target.lanes(4), TILE * bits // 32)))
    for first in b.range(0, columns, 16 // bits, "columns"):
        codes = Pointer((weight + first * depth * bits // 8).address, int32)
        for batch in batches(b, rows, 4, 2, 1):
            places = [(first + i, row) for i in range(16 // bits) for row in batch]
            totals, inputs = [b.variable(zero) for _ in places], [x + row * depth for row in batch]
            for group in b.range(0, groups, hint="groups"):
                sums = _tile_sums(b, bits, zero, codes, inputs, group * tiles, (group + 1) * tiles)
                for (column, _), total, each in zip(places, totals, sums):
                    total.value = each.multiply_add(scale[group * scale_step + column], total.value)
            for (column, row), total in zip(places, totals):
                start = bias[column * bias_step]
                out[row * out_step + column] = total.value.fold(operator.add) + start


def _tiled(
    plan: Plan, x: Buffer, weight: Buffer, scale: Buffer, bias: Buffer, out: Buffer, bits: int
) -> None:
    (rows, depth), (groups, columns) = x.shape, scale.shape
    weight = with_runs(plan, reshaped(plan, weight, weight.size))
    source, x = with_runs(plan, x), plan.temporary(x.shape, float32)
    plan.launch(
        _emit_in_fields,
        bits,
        grid=[rows],
        cycles=x.size / 2,
        x=At(source, source.strides[:1]),
        out=At(x, [depth]),
        depth=depth,
    )
    scale = with_runs(plan, scale)
    block = larger(UNIT_BYTES // (4 * depth), 1) * 4
    plan.launch(
        _emit_packed_dots,
        bits,
        grid=[-(-rows // _UNIT_ROWS), -(-columns // block)],
        cycles=depth * columns * (rows + 1) / 12,
        x=At(x, [_UNIT_ROWS * depth, 0]),
        weight=At(weight, [0, block * bits // 8 * depth]),
        scale=At(scale, [0, block]),
        bias=At(bias, [0, block * bias.strides[0]]),
        out=At(out, [_UNIT_ROWS * columns, block]),
        steps=[scale.strides[0], bias.strides[0], columns],
        rows=block_size(rows, _UNIT_ROWS, 0, 2),
        columns=block_size(columns, block, 1, 2),
        groups=groups,
        tiles=depth // (groups * TILE),
    )


@lowers(packed_matmul)
def _packed_matmul(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    weight: Buffer,
    scale: Buffer,
    bias: Buffer | None = None,
    *,
    bits: int,
    tiled: bool,
) -> None:
    for each in (x, scale):
        expect(each, [float32, float16, bfloat16])
    x, out = as_matrix(plan, x), as_matrix(plan, plan.result(results[0]))
    scale = as_matrix(plan, scale)
    bias = (bias or plan.constant(0, x.dtype)).broadcast(out.shape[1:])
    if tiled:
        _tiled(plan, x, weight, scale, bias, out, bits)
    else:
        sums = plan.temporary(out.shape, float32)
        stream(plan, x, with_runs(plan, weight).transposed, sums)
        elementwise(plan, traced(multiply_add, (float32,) * 3), [sums, scale, bias], [out])
