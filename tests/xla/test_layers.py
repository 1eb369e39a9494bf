"""A layer's parameters stay on its device, whichever one is current."""

import pytest

import oarlock as paddle
from oarlock import nn
from oarlock.compat.nn import MultiheadAttention


def reshaped_by_assign(device):
    layer = nn.Linear(2, 2).to(device)
    nn.initializer.Assign([[1.0, 2.0]])(layer.weight)
    return layer


MAKERS = {
    "weight_norm": lambda device: nn.utils.weight_norm(nn.Linear(2, 2).to(device)),
    "remove_weight_norm": lambda device: nn.utils.remove_weight_norm(
        nn.utils.weight_norm(nn.Linear(2, 2)).to(device)
    ),
    "Assign": reshaped_by_assign,
    "MultiheadAttention": lambda device: MultiheadAttention(2, 1, add_bias_kv=True, device=device),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_new_parameters_lie_with_their_layer(make, device):
    paddle.set_device("cpu")
    assert {str(each.place) for each in make(device).parameters()} == {f"Place({device})"}
