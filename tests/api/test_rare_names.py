"""Names that few programs use. What a CPU build of Paddle 3.3.1 can answer comes from there."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph
from paddle.incubate.nn import FusedMultiTransformer
from paddle.nn.quant.quant_layers import QuantizedLinear
from paddle.quantization import PTQRegistry


def test_selected_rows():
    layer = nn.Embedding(5, 2, sparse=True)
    layer(paddle.to_tensor([3, 1, 3])).sum().backward()
    found = layer.weight.grad.get_selected_rows()
    assert (found.rows(), found.height(), found.numel()) == ([3, 1, 3], 5, 6)
    assert np.array(found.get_tensor()).tolist() == [[1, 1]] * 3
    assert layer.weight.get_selected_rows() is None and layer.weight.num_shard is None


def test_set_tensor_copies():
    x, y = paddle.ones([2]), paddle.arange(3)
    x.set_tensor(y)
    y[0] = 7
    assert (x.tolist(), x.dtype) == ([0, 1, 2], paddle.int64)


def test_broadcast_shapes_as_a_member():
    assert paddle.Tensor.broadcast_shapes([2], [3, 1]) == [3, 2]


def test_a_stream_captures_only_inside_a_graph():
    graph, is_capturing = CUDAGraph(), paddle.device.is_current_stream_capturing
    before = is_capturing()
    graph.capture_begin()
    inside = is_capturing()
    graph.capture_end()
    assert (before, inside, is_capturing()) == (False, True, False)


def test_the_registry_of_quantised_layers():
    questions = [
        PTQRegistry.is_supported_layer,
        PTQRegistry.is_registered_layer,
        PTQRegistry.is_simulated_quant_layer,
    ]
    layers = [nn.Linear(1, 1), nn.ReLU, QuantizedLinear, nn.GELU()]
    answers = [[ask(layer) for ask in questions] for layer in layers]
    assert answers == [[True] * 3, [True, True, False], [False, True, False], [False] * 3]
    assert PTQRegistry.layer_info(nn.Conv2D).weight_names == ["Filter"]
    with pytest.raises(ValueError, match="not a registered layer"):
        PTQRegistry.layer_info(nn.GELU)


def test_what_fails_on_paddle_too():
    with pytest.raises(RuntimeError, match="Linear does not define"):
        nn.Linear(1, 1).get_extra_state()
    with pytest.raises(NotImplementedError, match="GPU-only"):
        FusedMultiTransformer(8, 2, 16, num_layers=1)
