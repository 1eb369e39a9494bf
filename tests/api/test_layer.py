"""Layer, its parameters, the containers and the initializers."""

import copy
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock import nn
from oarlock.nn import initializer as init


class Block(nn.Layer):
    def __init__(self, width=2):
        super().__init__()
        self.fc = nn.Linear(width, 2)
        self.scale = self.create_parameter([1], default_initializer=init.Constant(2.0))
        self.register_buffer("steps", paddle.to_tensor([0]))
        self.cache = paddle.to_tensor([1.0])

    def forward(self, x):
        return self.fc(x) * self.scale


class Stack(nn.Layer):
    def __init__(self, *widths):
        super().__init__()
        self.blocks = nn.LayerList(Block(width) for width in widths)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


@pytest.fixture(autouse=True)
def _fresh_names_and_seed():
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        yield


def names(pairs):
    return [name for name, _ in pairs]


def test_members_are_registered_in_order():
    block = Block()
    block.twin = block.fc
    assert names(block.named_parameters()) == ["scale", "fc.weight", "fc.bias"]
    assert names(block.named_buffers()) == ["steps", "cache"]
    assert names(block.named_sublayers(remove_duplicate=False)) == ["fc", "twin"]
    assert block.sublayers(include_self=True) == [block, block.fc]
    assert " ".join(block.state_dict()) == "scale steps fc.weight fc.bias twin.weight twin.bias"
    assert [p.name for p in block.parameters()] == ["block_0.w_0", "linear_0.w_0", "linear_0.b_0"]
    assert block.get_parameter("fc.bias") is block.fc.bias


@pytest.mark.parametrize(
    ("title", "expected"),
    [("MyNet2D", "my_net2d_0"), ("LSTMCell", "lstm_cell_0"), ("ReLU6", "re_lu6_0")],
)
def test_full_name(title, expected):
    assert type(title, (nn.Layer,), {})().full_name() == expected


def test_replacing_and_deleting_members():
    block = Block()
    for name, value in [("scale", paddle.ones([1])), ("fc", 3), ("steps", "text")]:
        with pytest.raises(TypeError, match=name):
            setattr(block, name, value)
    block.steps = paddle.to_tensor([5])
    block.scale = None
    del block.fc
    assert list(block.state_dict()) == ["steps"]
    assert block.scale is None
    assert not hasattr(block, "fc")


def test_editing_the_tables_changes_the_attributes():
    block = Block()
    block._sub_layers["fc"] = other = nn.Identity()
    block._parameters.pop("scale")
    assert block.fc is other
    assert block.__getattr__("fc") is other
    assert not hasattr(block, "scale")


def test_a_forgotten_base_constructor_is_explained():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.fc = nn.Linear(1, 1)

    with pytest.raises(ValueError, match=r"super\(\).__init__\(\)"):
        Forgetful()


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        weight = weakref.ref(Stack(2).blocks[0].fc.weight)
        assert weight() is None
    finally:
        gc.enable()


def test_errors_name_the_path_of_the_layer():
    model = nn.Sequential(("encoder", Stack(2, 2, 3)))
    with pytest.raises(ValueError, match=r"in layer encoder\.blocks\.2\.fc \(Linear\)") as caught:
        model(paddle.ones([1, 2]))
    assert str(caught.value).count("in layer") == 1
    assert "[1, 2]" in str(caught.value)
    with pytest.raises(IndexError, match=r"id 7 .*\n.*in layer embedding_0 \(Embedding\)"):
        nn.Embedding(3, 2)(paddle.to_tensor([7]))


def test_a_programs_own_errors_are_left_alone():
    class Failing(nn.Layer):
        def forward(self):
            raise ValueError("mine")

    with pytest.raises(ValueError, match=r"^mine$"):
        Failing()()


def test_hooks():
    layer, seen = nn.Identity(), []
    before = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    layer.register_forward_pre_hook(lambda _, inputs: (inputs[0] * 2,), prepend=True)
    with layer.register_forward_post_hook(lambda _, inputs, output: -output):
        assert layer(5) == -11
    assert before.remove()
    assert layer(5) == 10
    failing = nn.Layer()
    failing.register_forward_post_hook(
        lambda _, inputs, kwargs, output: seen.append(kwargs), with_kwargs=True, always_call=True
    )
    with pytest.raises(NotImplementedError):
        failing(key=1)
    assert seen == [{"key": 1}]


def test_modes_and_apply():
    model, order = Stack(2), []
    assert not any(layer.training for layer in model.eval().sublayers(include_self=True))
    assert model.train().blocks[0].fc.training
    model.apply(lambda layer: order.append(type(layer).__name__))
    assert order == ["Linear", "Block", "LayerList", "Stack"]


def test_set_state_dict():
    source, target = Block(), Block()
    assert target.set_state_dict(source.state_dict()) == ([], [])
    assert_array_equal(target.fc.weight.numpy(), source.fc.weight.numpy())
    state = {**source.state_dict(), "scale": np.ones(3), "fc.bias": np.ones(2), "extra": 0}
    with pytest.warns(UserWarning, match="scale"):
        assert target.set_state_dict(state) == (["scale"], ["scale", "extra"])
    assert target.fc.bias.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="extra"):
        target.load_state_dict(state)
    with pytest.raises(AssertionError, match="float64"):
        target.set_state_dict({"scale": paddle.ones([1], "float64")})


def test_conversion_keeps_identity_hooks_and_gradients():
    block, calls = Block(), []
    weight = block.fc.weight
    weight.register_hook(calls.append)
    block.scale.trainable = False
    block(paddle.ones([1, 2])).backward()
    block.to("cpu", "float64")
    block(paddle.ones([1, 2], "float64")).backward()
    assert block.fc.weight is weight
    assert weight.grad.dtype is paddle.float64
    assert weight.grad.tolist() == [[4, 4], [4, 4]]
    assert len(calls) == 2
    assert block.scale.stop_gradient
    assert block.steps.dtype is paddle.int64
    block.clear_gradients()
    assert not weight.grad.numpy().any()
    with pytest.raises(ValueError, match="gpu"):
        block.to("gpu")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_keep_sharing(clone):
    model = nn.Sequential(Block(), nn.LeakyReLU(0.3), Block(), nn.Pad1D(1))
    model[2].fc.weight = model[0].fc.weight
    twin, x = clone(model), paddle.ones([1, 2])
    assert_array_equal(twin(x).numpy(), model(x).numpy())
    assert twin[2].fc.weight is twin[0].fc.weight is twin.parameters()[1]
    twin(x).backward()
    assert twin[0].scale.grad is not None
    assert model[0].scale.grad is None
    twin[0]._sub_layers["fc"] = nn.Identity()
    assert (type(twin[0].fc), type(model[0].fc)) == (nn.Identity, nn.Linear)


def test_repr():
    assert repr(nn.Sequential(nn.Sequential(nn.GELU()), nn.Linear(1, 2))).splitlines() == [
        "Sequential(",
        "  (0): Sequential(",
        "    (0): GELU(approximate=False)",
        "  )",
        "  (1): Linear(in_features=1, out_features=2, dtype=float32)",
        ")",
    ]


def test_param_attr():
    attr = paddle.ParamAttr("w", init.Constant(3.0), 0.5, trainable=False, need_clip=False)
    layer = nn.Linear(1, 2, attr, bias_attr=False)
    weight = layer.weight
    assert (weight.name, weight.tolist(), layer.bias) == ("w", [[3, 3]], None)
    assert (weight.stop_gradient, weight.need_clip) == (True, False)
    assert weight.optimize_attr == {"learning_rate": 0.5}
    assert paddle.create_parameter([1], "float64", is_bias=True).name == "create_parameter_0.b_0"
    assert nn.Parameter(paddle.ones([2])).trainable


def test_lists():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.ELU()
    layers = nn.LayerList([a, c]).insert(1, b)
    assert (list(layers), list(layers[1:]), layers[-1]) == ([a, b, c], [b, c], c)
    assert layers.pop(0) is a
    assert names(layers.named_children()) == ["0", "1"]
    sequence = nn.Sequential(a, b)
    del sequence[0]
    assert list(sequence.append(c)) == [b, c]
    with pytest.raises(IndexError, match="index 2"):
        sequence[2]
    with pytest.raises(TypeError, match="Layer"):
        layers.insert(0, 3)
    assert list(layers) == [b, c]
    assert list(nn.ParameterList(nn.Linear(1, 1).parameters()).state_dict()) == ["0", "1"]


def test_keys_do_not_hide_methods():
    layers = nn.LayerDict({"train": nn.ReLU(), "keys": nn.Tanh(), "training": nn.ELU()})
    assert list(layers.eval().keys()) == ["train", "keys", "training"]
    layers["training"] = nn.Tanh()
    del layers["keys"]
    assert layers.training is False
    assert layers.train()["train"].training
    assert "w" in nn.ParameterDict([("w", nn.Linear(1, 1).weight)])


def initial(initializer, shape):
    return paddle.create_parameter(shape, "float32", default_initializer=initializer).numpy()


@pytest.mark.parametrize(
    ("initializer", "shape", "mean", "std", "reach"),
    [
        (None, [50, 100], 0, math.sqrt(2 / 150), 0.2),
        (init.Uniform(1, 3), [5000], 2, 1 / math.sqrt(3), 1),
        (init.Normal(1, 2), [5000], 1, 2, math.inf),
        (init.TruncatedNormal(std=2), [5000], 0, 1.079, 2),
        (init.TruncatedNormal(std=0.02), [5000], 0, 0.02, 0.12),
        (init.XavierNormal(gain=2), [20, 30, 3, 3], 0, 2 * math.sqrt(2 / 450), math.inf),
        (init.KaimingNormal(), [50, 100], 0, 0.2, math.inf),
        (init.KaimingNormal(mode="fan_out"), [100, 50], 0, 0.2, math.inf),
        (init.KaimingUniform(None, 1, "leaky_relu"), [50, 25, 4], 0, 0.1, math.sqrt(0.03)),
    ],
)
def test_random_initializers(initializer, shape, mean, std, reach):
    values = initial(initializer, shape)
    assert values.mean() == pytest.approx(mean, abs=0.05 * std)
    assert values.std() == pytest.approx(std, rel=0.04)
    assert np.abs(values - mean).max() <= reach * 1.000001


def test_structured_initializers():
    wide = initial(init.Orthogonal(2.0), [3, 2, 4]).reshape(3, 8)
    assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
    assert initial(init.Dirac(2), [2, 2, 3]).tolist() == [[[0, 1, 0], [0, 0, 0]]] * 2
    assert initial(init.Assign([[1, 2]]), [2]).tolist() == [[1, 2]]
    with pytest.raises(TypeError, match="floating"):
        paddle.create_parameter([1], "int64")


def test_initializers_fill_existing_tensors():
    layer = nn.Linear(2, 1)
    init.Constant(4.0)(layer.weight)
    assert layer.weight.tolist() == [[4], [4]]
    assert layer.weight.is_leaf


def test_the_global_initializer_yields_only_to_param_attr():
    init.set_global_initializer(init.Constant(1.0), init.Constant(2.0))
    try:
        assert initial(init.Constant(3.0), [1]) == 1
        assert [p.item() for p in nn.Linear(1, 1, init.Constant(5.0)).parameters()] == [5, 2]
    finally:
        init.set_global_initializer(None)


@pytest.mark.parametrize(("dim", "lengths"), [(0, [2]), (1, [3]), (None, [])])
def test_weight_norm(dim, lengths):
    layer, x = nn.Linear(2, 3), paddle.ones([1, 2])
    before = layer(x).numpy()
    nn.utils.weight_norm(layer, dim=dim)
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    layer.weight_g.set_value(layer.weight_g * 2)
    layer(x).backward()
    assert layer.weight_g.grad.shape == lengths
    assert list(nn.utils.remove_weight_norm(layer).state_dict()) == ["bias", "weight"]
    assert_allclose(layer(x).numpy(), 2 * before, atol=1e-6)


def test_spectral_norm():
    layer = nn.utils.spectral_norm(nn.Linear(2, 3, init.Assign([[0, 1, 2], [3, 4, 5]])))
    layer.weight_u.set_value(paddle.to_tensor([1.0, 0.0, 0.0]))
    layer(paddle.ones([1, 2])).backward()
    assert_allclose(layer.weight_orig.grad.numpy()[1], [0.014142, -0.028284, -0.070711], atol=1e-6)
    for _ in range(3):
        layer(paddle.ones([1, 2]))
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, 1e-5)


def test_parameters_as_a_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(paddle.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("sparse", [False, True])
def test_clipping_gradients_in_place(sparse):
    layer = nn.Embedding(2, 1, sparse=sparse)
    layer(paddle.to_tensor([0] * 3 + [1] * 4)).backward()
    assert nn.utils.clip_grad_norm_(layer.parameters(), 2.5).item() == 5
    nn.utils.clip_grad_value_(layer.weight, 1.75)
    assert_allclose(layer.weight.grad.numpy(), [[1.5], [1.75]], rtol=1e-5)


def test_cuda_asks_for_the_given_device():
    with pytest.raises(ValueError, match="99"):
        nn.Layer().cuda(99)


def test_the_static_state_holds_every_buffer():
    keys = Stack(2).to_static_state_dict().keys() - Stack(2).state_dict().keys()
    assert keys == {"blocks.0.cache"}


def test_clipping_by_value_in_place_spares_no_parameter():
    layer = nn.Linear(1, 1, paddle.ParamAttr(need_clip=False))
    layer(paddle.ones([1, 1])).backward()
    nn.utils.clip_grad_value_(layer.parameters(), 0.5)
    assert layer.weight.grad.item() == 0.5


def test_members_and_inputs_go_by_paddles_keywords():
    a, b, x = nn.AlphaDropout(0.0), nn.FeatureAlphaDropout(0.0), paddle.ones([1, 1])
    layers = nn.LayerList().append(sublayer=a).extend(sublayers=[a]).insert(index=0, sublayer=b)
    sequence = nn.Sequential().append(module=a).extend(sequential=[a]).insert(index=0, module=b)
    assert list(layers) == list(sequence) == [b, a, a]
    weight = nn.Parameter(x)
    assert nn.ParameterList().append(parameter=weight)[0] is weight
    named, weights = nn.LayerDict(), nn.ParameterDict()
    named.update(sublayers={"a": a})
    weights.update(parameters={"w": weight})
    assert (list(named), list(weights)) == (["a"], ["w"])
    assert a(input=x).item() == b(input=x).item() == nn.SyncBatchNorm(1)(x=x).item() == 1
    assert weights.type(dst_type="float64")["w"].dtype is paddle.float64
