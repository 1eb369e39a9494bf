"""The form that loading and exporting share, and the operators that it names."""

import paddle
import pytest

from oarlock._core.dtypes import float32
from oarlock._core.shapes import Spec
from oarlock._ir.program import ABSENT, Block, Malformed, Operation, Program, Weight
from oarlock._operators import OPERATORS, names_of


def branching(then=(3,), after=5):
    yes = Block((), [Operation("add", (1, 2), (3,), {}), Operation("yield", then, (), {})])
    no = Block((), [Operation("yield", (2,), (), {})])
    operations = [
        Operation("data", (), (2,), {"name": "x"}),
        Operation("dropout", (2, ABSENT, 1), (4,), {}),
        Operation("if", (4,), (5,), {}, (yes, no)),
        Operation("fetch", (after,), (), {}),
    ]
    return Program(operations, {1: Weight("w", Spec((3,), float32), True)})


def test_a_program_prints_with_its_regions():
    branching().verify()
    assert str(branching()).splitlines() == [
        "program",
        "  %1: float32[3] = weight('w')",
        "  %2 = data(name='x')",
        "  %4 = dropout(%2, None, %1)",
        "  %5 = if(%4)",
        "    block()",
        "      %3 = add(%1, %2)",
        "      yield(%3)",
        "    block()",
        "      yield(%2)",
        "  fetch(%5)",
    ]


@pytest.mark.parametrize("program", [branching(after=3), branching(then=(5,))])
def test_a_value_is_seen_only_after_it_and_inside_its_block(program):
    with pytest.raises(Malformed, match="which is undefined"):
        program.verify()


def test_a_function_answers_to_the_names_of_its_operators():
    assert names_of("conv1d") == {"conv1d", "conv2d", "depthwise_conv2d"}
    assert names_of("mean") == {"mean", "reduce_mean"}
    for operator in OPERATORS.values():
        homes = (paddle, paddle.linalg, paddle.nn.functional, paddle.nn.functional.flash_attention)
        assert all(any(name in dir(home) for home in homes) for name in operator.serves)
