"""An export gives what eager mode gives, at every size."""

import dataclasses
import math

import numpy as np
import pytest
import random_exports

import oarlock as paddle
from oarlock import inference
from oarlock.static import InputSpec

MATRIX = InputSpec([None, None])
SHAPES = [(1, 1), (1, 4), (2, 1), (3, 4), (4, 4), (7, 2)]


def loaded(function, folder, specs=(MATRIX,), **options):
    paddle.jit.save(function, folder / "m", list(specs), **options)
    return paddle.jit.load(folder / "m")


def assert_same(function, export, shapes=SHAPES):
    for seed, shape in enumerate(shapes * 2):
        x = np.random.default_rng(seed).integers(-3, 4, shape).astype("float32")
        expected, found = (each(paddle.to_tensor(x)).numpy() for each in (function, export))
        np.testing.assert_array_equal(found, expected, strict=True)


def squeezes_open_axes(x):
    return x.squeeze()


def squeezes_one_axis(x):
    return x[:, 0].squeeze(0) + 1


def asserts_two_things(x):
    assert x.shape[0] > 0 and x.shape[1] < 9
    return x + 1


def compares_shapes_in_a_loop(x):
    y = x
    for _ in range(len(x)):
        y = y + 1 if y.shape == x.shape or y.shape != [2, 4] else y
        y = y[1:]
    return y.sum() + (x.shape == (3, 4))


def asks_for_one_of_some_sizes(x):
    return x + 1 if len(x) in (1, 4) else x


def compares_a_size_with_a_truth(x):
    return x + 1 if x.shape[1] == int(x.shape[0] > x.shape[1]) else x


def rounds_a_count(x):
    count = int((x > 0).sum())
    x = x + round(x.sum().item() / 2)
    return x * round(count / 2) + math.floor(paddle.shape(x)[0] * 0.5) + int(count * 0.7)


def masks_the_bits_of_a_size(x):
    return x + ((len(x) + 3) & ~3) + (len(x) | 2) * (5 ^ x.shape[1])


def writes_under_a_branch_in_a_loop(x):
    y = x * 1
    for i in range(len(x)):
        y[i:] += 1
        if y.sum() > 9:
            y[0] = 0
    return y


def writes_into_an_empty_slice(x):
    y = x * 1
    y[3:, 1:] = x[3:, :-1]
    return y


def grows_a_list_in_nested_branches(x):
    items = [x[0]]
    if x.sum() > 0:
        if len(x) > 2:
            items.append(x[2])
    elif len(x) > 1:
        items += [x[1], x[0] * 2]
    return paddle.stack(items)


def joins_a_list_twice(x):
    items = [row * 2 for row in x]
    items.append(x[0])
    first = paddle.concat(items)
    items.append(first[:1])
    return paddle.concat(items) + len(items)


def concatenates_items_of_different_lengths(x):
    return paddle.concat([row[row > 0] for row in x])


def branches_on_a_number_that_becomes_a_tensor(x):
    n, y = len(x) % 3, x
    for _ in range(len(x)):
        if n > 1:
            y, n = y + 1, paddle.shape(y)[1] - 1
    return y


def reshapes_what_is_always_empty(x):
    return x[:0].reshape([x.shape[1], 0])


def measures_what_a_loop_may_not_assign(x):
    for _ in range(len(x) - 3):
        if x.sum() > 99:
            return paddle.ones([x.shape[1] + 2])
    return paddle.arange(x.shape[1] + 2).astype("float32")


def zips_an_open_tensor_with_a_fixed_one(x):
    total = x[0]
    for row, factor in zip(x, paddle.to_tensor([2.0, 3.0])):
        total = total + row * factor
    return total


def skips_a_loop_that_would_raise(x):
    if x.shape[1] == 1:
        for _ in range(2, len(x)):
            raise ValueError("A column has at most two rows.")
    return x + 1


def always_returns_from_the_first_pass(x):
    y = x * 1
    for _ in range(2):
        if x.sum() > 0:
            y[0] = 0
        if y.shape == x.shape:
            return y
    return x


def writes_into_all_of_a_view(x):
    y = x * 1
    y[:, -1:][:, ::2] = 9
    return y


def returns_from_a_dead_branch(x):
    for i in range(1, len(x), 2):
        if i // -2 > 0:
            return x * 2
    return x


@paddle.jit.not_to_static
def _unconverted(x):
    return x * x.shape[0]


def calls_unconverted_code(x):
    return _unconverted(x) + 1


@pytest.mark.parametrize(
    "function",
    [
        squeezes_open_axes,
        squeezes_one_axis,
        asserts_two_things,
        compares_shapes_in_a_loop,
        asks_for_one_of_some_sizes,
        compares_a_size_with_a_truth,
        rounds_a_count,
        masks_the_bits_of_a_size,
        writes_under_a_branch_in_a_loop,
        writes_into_an_empty_slice,
        grows_a_list_in_nested_branches,
        joins_a_list_twice,
        concatenates_items_of_different_lengths,
        branches_on_a_number_that_becomes_a_tensor,
        reshapes_what_is_always_empty,
        measures_what_a_loop_may_not_assign,
        zips_an_open_tensor_with_a_fixed_one,
        skips_a_loop_that_would_raise,
        always_returns_from_the_first_pass,
        writes_into_all_of_a_view,
        returns_from_a_dead_branch,
        calls_unconverted_code,
    ],
)
def test_a_model_that(function, tmp_path):
    assert_same(function, loaded(function, tmp_path))


@pytest.mark.parametrize(
    "function", [writes_under_a_branch_in_a_loop, grows_a_list_in_nested_branches]
)
def test_a_loaded_program_with_regions_is_exported_again(function, tmp_path):
    paddle.jit.save(loaded(function, tmp_path), tmp_path / "again")
    assert_same(function, paddle.jit.load(tmp_path / "again"))


def changes_an_item_of_a_list(x):
    y, items = x[0] * 1, []
    for _ in range(len(x)):
        items.append(y)
        y[0] += 1
    return paddle.stack(items)


def writes_through_a_list(x):
    y = x * 1
    items = [row for row in y]  # noqa: C416  Only a loop is converted.
    items[0][0] = 9
    return y


def shares_memory_from_the_third_pass(x):
    a, b, c, y = x * 1, x * 2, x * 3, x * 4
    for _ in range(len(x)):
        a[0] = 9
        a, b, c = b, c, y
    return y


def writes_through_a_reshape_of_either(x):
    y = x.T if x.sum() > 0 else x
    y.flatten()[0] = 9
    return y


def fails_only_in_a_trace(x):
    return x * len(float.hex(x.sum().item())) if len(x) > 2 else x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (changes_an_item_of_a_list, "a write may have changed"),
        (writes_through_a_list, "a write may have changed"),
        (shares_memory_from_the_third_pass, "a write may have changed"),
        (writes_through_a_reshape_of_either, "a write may have changed"),
        (fails_only_in_a_trace, "it fails"),
    ],
)
def test_a_refusal_names_a_line_of_the_model(function, message, tmp_path):
    with pytest.raises(NotImplementedError, match=rf"{message}.*test_translation.py, line \d+"):
        loaded(function, tmp_path)


def test_inputs_are_named_after_arguments_that_may_be_nested(tmp_path):
    def function(image, pair, options):
        return image + pair[0] * pair[1] - options["bias"] * options["factor"]

    specs = [MATRIX, (MATRIX, InputSpec([1], name="scale")), {"bias": MATRIX, "factor": 2}]
    export = loaded(function, tmp_path, specs)
    config = inference.Config(f"{tmp_path}/m.json", f"{tmp_path}/m.pdiparams")
    names = inference.create_predictor(config).get_input_names()
    assert names == ["image", "pair_0", "scale", "options"]
    inputs = (paddle.to_tensor(each) for each in ([[1.0]], [[2.0]], [3.0], [[5.0]]))
    assert export(*inputs).tolist() == [[-3]]


def test_output_spec_picks_among_the_tensors_of_a_dataclass(tmp_path):
    @dataclasses.dataclass
    class Results:
        double: paddle.Tensor
        label: str
        others: list

    def function(x):
        return Results(x * 2, "unused", [x * 3, x * 4])

    x = paddle.ones([1, 1])
    assert [y.item() for y in loaded(function, tmp_path)(x)] == [2, 3, 4]
    assert [y.item() for y in loaded(function, tmp_path, output_spec=[-1, 0])(x)] == [4, 2]
    with pytest.raises(IndexError, match="of 3 outputs"):
        loaded(function, tmp_path, output_spec=[3])


def test_an_export_leaves_the_layer_as_it_was(tmp_path):
    class Remembering(paddle.nn.BatchNorm1D):
        def forward(self, x):
            self.rows, self.latest = x.shape[0], super().forward(x)
            return self.latest

    layer = Remembering(4)
    layer.rows, layer.latest = 0, None
    before = {name: x.tolist() for name, x in layer.state_dict().items()}
    loaded(layer, tmp_path, [InputSpec([None, 4])])
    assert (layer.training, type(layer.rows), layer.rows, layer.latest) == (True, int, 0, None)
    assert {name: x.tolist() for name, x in layer.state_dict().items()} == before
    layer(paddle.ones([2, 4])).sum().backward()
    assert layer.bias.grad.tolist() == [2] * 4


def test_a_sample_of_random_models(tmp_path):
    refusals = [random_exports.check(seed, tmp_path, predicts=not seed) for seed in range(25)]
    assert refusals.count(None) > 22


def test_a_distribution_exports_its_densities_and_its_samples(tmp_path):
    def density(x):
        return paddle.distribution.Normal(x, x.abs() + 1).log_prob(x * 0).round()

    assert_same(density, loaded(density, tmp_path))
    export = loaded(lambda x: paddle.distribution.Normal(x, x * 0 + 0.01).sample([]), tmp_path)
    x = paddle.arange(12.0).reshape([3, 4])
    first, second = export(x), export(x)
    assert (first != second).any() and (first - x).abs().max() < 0.1


def test_a_sample_that_is_kept_for_the_next_call_is_refused(tmp_path):
    class Walk(paddle.nn.Layer):
        def forward(self, x):
            self.place = paddle.distribution.Normal(self.place + 1, x.sum()).sample([])
            return x + self.place

    walk = Walk()
    walk.place = paddle.zeros([])
    with pytest.raises(NotImplementedError, match="from one call to the next"):
        loaded(walk, tmp_path)
    assert walk.place.item() == 0
