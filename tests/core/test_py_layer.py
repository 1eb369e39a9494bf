"""Operations whose gradient the user writes."""

import gc
import weakref

import numpy as np
import pytest

import oarlock as paddle


def leaf(*values):
    return paddle.to_tensor(np.array(values or (1, 2), np.float64), stop_gradient=False)


def custom(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (paddle.autograd.PyLayer,), members).apply


def exp_saving_result(ctx, x):
    y = x.exp()
    ctx.save_for_backward(y)
    return y


def exp_with_attribute(ctx, x):
    ctx.y = x.exp()
    return ctx.y


def exp_saving_input(ctx, x):
    ctx.save_for_backward(x)
    return x.exp()


def exp_in_place(ctx, x):
    ctx.save_for_backward(x.exp_())
    return x


EXP = {
    "result": custom(exp_saving_result, lambda ctx, g: g * ctx.saved_tensor()[0]),
    "attribute": custom(exp_with_attribute, lambda ctx, g: g * ctx.y),
    "input": custom(exp_saving_input, lambda ctx, g: g * ctx.saved_tensor()[0].exp()),
    "in_place": custom(exp_in_place, lambda ctx, g: g * ctx.saved_tensor()[0]),
}


@pytest.mark.parametrize("name", EXP)
def test_derivatives_to_third_order(name):
    x = leaf(0.5, 1)
    y = EXP[name](x * 2) * x
    for order in range(1, 4):
        (y,) = paddle.grad(y, x, create_graph=True)
        expected = 2**order * np.exp(2 * x.numpy()) * (x.numpy() + order / 2)
        np.testing.assert_allclose(y.numpy(), expected, 1e-12)


def test_only_backward_decides_the_gradient():
    modes = []

    def forward(ctx, x, factor, *, shift):
        modes.append(paddle.is_grad_enabled())
        return x * factor + shift

    def backward(ctx, g):
        modes.append(paddle.is_grad_enabled())
        return g * 7, g * 9

    x, shift = leaf(), leaf()
    y = custom(forward, backward)(x, 3, shift=shift)
    y.backward()
    assert (y.tolist(), x.grad.tolist(), shift.grad.tolist()) == ([4, 8], [7, 7], [9, 9])
    assert modes == [False, False]


def test_nothing_is_recorded_for_constants_or_under_no_grad():
    assert EXP["result"](leaf().detach()).stop_gradient
    with paddle.no_grad():
        assert EXP["result"](leaf()).stop_gradient


@pytest.mark.parametrize("materialize", [True, False])
def test_several_outputs(materialize):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        mask = x * 0
        ctx.mark_non_differentiable(mask)
        return x * 2, "label", x * 3, mask

    def backward(ctx, *grads):
        seen.extend(None if g is None else g.tolist() for g in grads)
        return grads[1] * 3

    x = leaf()
    _, label, triple, mask = custom(forward, backward)(x)
    (triple + mask).backward()
    missing = [0, 0] if materialize else None
    assert (label, mask.stop_gradient, x.grad.tolist()) == ("label", True, [3, 3])
    assert seen == [missing, [1, 1], missing]


def test_lists_of_inputs_and_outputs():
    swap = custom(
        lambda ctx, pair, z: ([pair[1] * 1, pair[0] * 1], z * 1),
        lambda ctx, pair, g: ([pair[1], pair[0]], g),
    )
    inputs = [leaf(), leaf(), leaf()]
    (a, b), c = swap(inputs[:2], inputs[2])
    (a * 2 + b * 3 + c * 4).backward()
    assert [x.grad.tolist() for x in inputs] == [[3, 3], [2, 2], [4, 4]]


def test_one_none_stands_for_a_list_of_inputs():
    x, constants = leaf(), [paddle.ones([2])] * 2
    custom(lambda ctx, others, x: x * 2, lambda ctx, g: (None, g))(constants, x).backward()
    assert x.grad.tolist() == [1, 1]


def test_gradients_of_trailing_constants_may_be_left_out():
    x = leaf()
    custom(lambda ctx, x, mask: x * 2, lambda ctx, g: g)(x, paddle.ones([2])).backward()
    assert x.grad.tolist() == [1, 1]


def test_returning_an_input_leaves_its_other_uses_alone():
    x = leaf()
    reverse = custom(lambda ctx, x: x, lambda ctx, g: -g)
    (reverse(x) + x * 10).backward()
    assert x.grad.tolist() == [9, 9]


def test_a_change_in_place_enters_the_history_of_the_base():
    double = custom(lambda ctx, x: x.scale_(2), lambda ctx, g: g * 2)
    x = leaf()
    base = x * 1
    view = base[:1]
    assert double(view) is view
    base.backward()
    assert (base.tolist(), x.grad.tolist()) == ([2, 2], [2, 1])
    with pytest.raises(ValueError, match="leaf"):
        double(x)


def test_backward_may_write_to_its_argument_and_keep_its_result():
    kept = []

    def backward(ctx, g):
        kept.append(g.scale_(5))
        return g

    x, other, seed = leaf(), leaf(), leaf(1, 1).detach()
    (custom(lambda ctx, x: x * 5, backward)(x) + other).backward(seed)
    kept[0].zero_()
    assert (x.grad.tolist(), other.grad.tolist(), seed.tolist()) == ([5, 5], [1, 1], [1, 1])


def test_recomputing_with_a_nested_backward():
    weight = leaf(3, 4)

    def block(x):
        return (x * weight).sin()

    def forward(ctx, x):
        ctx.save_for_backward(x)
        return block(x)

    def backward(ctx, g):
        x = ctx.saved_tensor()[0].detach().requires_grad_()
        with paddle.enable_grad():
            paddle.autograd.backward(block(x), g)
        return x.grad

    x, recomputed = leaf(), custom(forward, backward)
    expected = paddle.grad(block(block(x * weight)) * weight, [x, weight])
    (recomputed(recomputed(x * weight)) * weight).backward()
    for actual, wanted in zip([x.grad, weight.grad], expected):
        np.testing.assert_allclose(actual.numpy(), wanted.numpy(), 1e-12)


def test_a_second_pass_needs_retain_graph():
    x = leaf(0)
    y = EXP["result"](x)
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(SystemError, match="retain_graph"):
        y.backward()
    assert x.grad.tolist() == [2]


def test_a_changed_saved_tensor_is_refused():
    y = EXP["result"](leaf())
    with pytest.raises(RuntimeError, match="changed in place"):
        y.scale_(2).backward()


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: (g, g), ValueError, "Custom.backward returned 2 gradients"),
        (lambda ctx, g: g[:1], ValueError, r"Custom.backward.*\[1\].*\[2\]"),
        (lambda ctx, g: g.numpy(), TypeError, "Custom.backward"),
        (lambda ctx, g: {}["mine"], KeyError, "mine"),
    ],
)
def test_errors_in_backward(backward, error, message):
    with pytest.raises(error, match=message):
        custom(lambda ctx, x: x * 2, backward)(leaf()).backward()
    assert paddle.is_grad_enabled()


@pytest.mark.parametrize("create_graph", [None, False, True])
@pytest.mark.parametrize(
    "forward", [exp_saving_result, exp_with_attribute, exp_saving_input, exp_in_place]
)
def test_the_context_is_freed_without_the_collector(forward, create_graph):
    contexts = []

    def watched(ctx, x):
        contexts.append(weakref.ref(ctx))
        return forward(ctx, x)

    gc.disable()
    try:
        x = leaf()
        y = custom(watched, lambda ctx, g: g * 2)(x * 1)
        if create_graph is not None:
            paddle.grad(y, x, create_graph=create_graph)
        del y
        assert contexts[0]() is None
    finally:
        gc.enable()
