"""Layers of which each rank of `mp_group`, by default fleet's, holds an equal part."""

from __future__ import annotations

import contextlib
from typing import Any

from ....._core.tensor import Tensor
from .....nn import Layer
from .....nn._parameter import AttrLike
from .....nn.functional import linear
from .....nn.initializer import Constant
from ....collective import Group
from ..._parts import Part, mark
from ..._streams import get_rng_state_tracker
from ..._topology import model_group
from . import mp_ops

__all__ = [
    "ColumnParallelLinear",
    "ParallelCrossEntropy",
    "RowParallelLinear",
    "VocabParallelEmbedding",
]


class _Split(Layer):
    def __init__(self, mp_group: Group | None, name: str | None) -> None:
        super().__init__(dtype=self._helper.get_default_dtype())
        group = self.model_parallel_group = mp_group or model_group()
        if not group.is_member():
            raise ValueError(f"{type(self).__name__}: this rank is not in mp_group.")
        self.rank, self.world_size, self.is_mp = group.rank, group.nranks, group.nranks > 1
        self._name = name

    def _share_of(self, argument: str, size: int) -> int:
        if size % self.world_size:
            raise AssertionError(  # The type that Paddle raises.
                f"{type(self).__name__}: {self.world_size} ranks cannot divide {argument}={size}."
            )
        return size // self.world_size

    def _new_part(self, shape: list[int], axis: int, attr: AttrLike, is_bias: bool = False) -> Any:
        """Its first values come from this rank's own stream of random numbers."""
        is_drawn = self.is_mp and not is_bias
        with get_rng_state_tracker().rng_state() if is_drawn else contextlib.nullcontext():
            parameter = self.create_parameter(shape, attr, is_bias=is_bias)
        mark(parameter, Part(axis, self.rank, self.world_size))
        return parameter


class VocabParallelEmbedding(_Split):
    """An embedding in which each rank has a run of the rows."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        weight_attr: AttrLike = None,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        rows = self._share_of("num_embeddings", num_embeddings)
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.vocab_start_index, self._weight_attr = self.rank * rows, weight_attr
        self.weight = self._new_part([rows, embedding_dim], 0, weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        own = mp_ops._c_lookup_table(self.weight, x, self.vocab_start_index, self.num_embeddings)
        return mp_ops._mp_allreduce(own, group=self.model_parallel_group)


class _ByColumns(_Split):
    """Libraries tell its subclasses apart with `isinstance`, so neither derives from the other."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        has_bias: bool | None = None,
        gather_output: bool = True,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        columns = self.output_size_per_partition = self._share_of("out_features", out_features)
        self.gather_output, self.fuse_matmul_bias = gather_output, fuse_matmul_bias
        self._weight_attr, self.linear = weight_attr, linear
        self.weight = self._new_part([in_features, columns], 1, weight_attr)
        self.bias = self._new_part([columns], 0, Constant(0), is_bias=True) if has_bias else None


class ColumnParallelLinear(_ByColumns):
    """`x @ weight + bias`, where each rank computes a run of the output's features.

    Without `gather_output`, it keeps them to itself, as a RowParallelLinear can take them.
    """

    def forward(self, x: Tensor) -> Tensor:
        group = self.model_parallel_group
        own = self.linear(mp_ops._c_identity(x, group), self.weight, self.bias)
        return mp_ops._c_concat(own, group) if self.gather_output else own


class _ByRows(_Split):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        has_bias: bool = True,
        input_is_parallel: bool = False,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        rows = self.input_size_per_partition = self._share_of("in_features", in_features)
        self.in_features, self.out_features = in_features, out_features
        self.input_is_parallel, self.fuse_matmul_bias = input_is_parallel, fuse_matmul_bias
        self._weight_attr, self.linear = weight_attr, linear
        self.weight = self._new_part([rows, out_features], 0, weight_attr)
        self.bias = (
            self.create_parameter([out_features], Constant(0), is_bias=True) if has_bias else None
        )

    def _plus_bias(self, total: Tensor) -> Tensor:
        """As in `linear`, the sum has the dtype that `auto_cast` gave the product."""
        return total if self.bias is None else total + self.bias.astype(total.dtype)


class RowParallelLinear(_ByRows):
    """`x @ weight + bias`, where each rank takes a run of the input's features.

    With `input_is_parallel`, it is given only those.
    """

    def forward(self, x: Tensor) -> Tensor:
        group = self.model_parallel_group
        own = self.linear(x if self.input_is_parallel else mp_ops._c_split(x, group), self.weight)
        return self._plus_bias(mp_ops._mp_allreduce(own, group=group))


class ParallelCrossEntropy(_Split):
    """The softmax cross-entropy of each row, where each rank has a run of the classes' logits."""

    def __init__(
        self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100
    ) -> None:
        super().__init__(mp_group, name)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Any:
        return mp_ops._c_softmax_with_cross_entropy(
            input, label, self.model_parallel_group, ignore_index=self.ignore_index
        )
