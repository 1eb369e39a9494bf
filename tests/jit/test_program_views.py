"""What toolkits read of a converted function's program, and of a loaded model's."""

import paddle
import pytest
from paddle.static import InputSpec

SPECS = {name: InputSpec([None], name=name) for name in ("image", "scale", "unread")}


def converted():
    return paddle.jit.to_static(
        lambda batch: (batch["image"].exp(), batch["scale"].tanh()), [SPECS], full_graph=True
    )


def inputs_of(program):
    return [op.attrs()["name"] for op in program.global_block().ops if op.name() == "pd_op.data"]


def test_a_program_is_pruned_to_its_own_outputs():
    function = converted()
    program = function.main_program
    assert inputs_of(program) == [each.name for each in function.inputs] == [*SPECS]
    pruned = program._prune(function.outputs[1:])
    assert inputs_of(pruned) == ["scale"]
    assert {op.type for op in pruned.global_block().ops} & {"exp", "tanh"} == {"tanh"}
    assert program.clone()._prune(targets=function.outputs).global_block().ops == []


@pytest.mark.parametrize(
    ("named", "kept"), [([], ["image", "scale"]), (["unread"], [*SPECS]), ([*SPECS], [*SPECS])]
)
def test_saving_drops_the_inputs_that_are_neither_named_nor_read(named, kept, tmp_path):
    paddle.jit.save(converted(), tmp_path / "model", [{name: SPECS[name] for name in named}])
    model = paddle.jit.load(tmp_path / "model")
    assert inputs_of(model.program()) == kept
    assert [y.item() for y in model(*[paddle.zeros([1])] * len(kept))] == [1, 0]


def test_a_loaded_program_has_a_block_for_each_arm(tmp_path):
    def either(x):
        return x.exp() if x.sum() > 0 else x.tanh()

    paddle.jit.save(either, tmp_path / "model", [InputSpec([2])])
    model = paddle.jit.load(tmp_path / "model")
    names = [{op.name() for op in block.ops} for block in model.program().blocks]
    assert ["pd_op.exp" in each for each in names] == [False, True, False]
    with pytest.raises(ValueError, match="the methods are"):
        model.program("other")


def test_a_predictor_finds_a_program_under_its_name_in_paddle_2(tmp_path):
    paddle.jit.save(converted(), tmp_path / "model", [{}])
    files = (str(tmp_path / f"model.{suffix}") for suffix in ("pdmodel", "pdiparams"))
    predictor = paddle.inference.create_predictor(paddle.inference.Config(*files))
    assert predictor.get_input_names() == ["image", "scale"]
