"""Output layers that avoid scoring every one of very many classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .._core.dtypes import default_float
from .._core.tensor import Tensor
from .._ops.arguments import as_ints
from .._ops.search import argmax
from .._primitives.movement import concat, narrow
from . import functional as F
from ._layer import Layer
from ._parameter import AttrLike

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`functional.hsigmoid_loss` with a learnt tree. If `is_custom`, `num_classes` counts nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_float()._label)
        nodes = num_classes if is_custom else num_classes - 1
        if nodes < 1:
            raise ValueError(f"HSigmoidLoss: a num_classes of {num_classes} leaves no tree.")
        self._num_classes, self._is_sparse = num_classes, is_sparse
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        tree = (self._num_classes, self.weight, self.bias, path_table, path_code)
        return F.hsigmoid_loss(input, label, *tree, self._is_sparse)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax over classes in falling order of frequency, which `cutoffs` divide into clusters.

    Each cluster sees the input through `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_float()._label)
        self.cutoffs = [*as_ints("AdaptiveLogSoftmaxWithLoss", cutoffs), n_classes]
        if len(self.cutoffs) < 2 or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs must rise from above 0 to below n_classes "
                f"({n_classes}), but got {list(cutoffs)}."
            )
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        attr = bias_attr if head_bias else False
        self.head_bias = self.create_parameter([self.head_size], attr, is_bias=True)
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (cluster + 1))
            for part, shape in enumerate([(in_features, width), (width, high - low)]):
                setattr(self, f"tail_{cluster}_{part}", self.create_parameter(shape, weight_attr))

    @property
    def tail_weights(self) -> list[list[Tensor]]:
        """The two matrices of each cluster."""
        return [[getattr(self, f"tail_{i}_{j}") for j in (0, 1)] for i in range(self.n_clusters)]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Each label's log-probability, and minus their mean."""
        weights = (self.head_weight, self.tail_weights, self.cutoffs, self.head_bias)
        return F.adaptive_log_softmax_with_loss(input, label, *weights)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        head, axis = (
            F.log_softmax(F.linear(input, self.head_weight, self.head_bias)),
            input.ndim - 1,
        )
        parts = [narrow(head, axis, range(self.shortlist_size))]
        for column, (projection, output) in enumerate(self.tail_weights, self.shortlist_size):
            within = F.log_softmax(F.linear(F.linear(input, projection), output))
            parts.append(within + narrow(head, axis, range(column, column + 1)))
        return concat(*parts, axis=axis)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class."""
        return argmax(self.log_prob(input), -1)
