"""Calls of the optimizers' operators. Run on Paddle, this writes `update_cases.json`."""

import json
import pathlib

import numpy as np

# In the arguments, `p` is a parameter, `g` a gradient, `s` a slot, `b` a power and `r` a rate.
_ADAM = "p(), g(), r(), s(), s(), {}, b(0.81), b(0.64), None, {}, 0.9, 0.8, 0.01"
_MOMENTUM = "p(), g(), s(), r(), None, 0.9"
_RMSPROP = "p(), s() + 2, g(), s(), r(), s(), None, 0.01, 0.9, 0.5"
_LAMB = "p(), g(), r(), s(), s(), b(0.81), b(0.64), None, None"
CASES = [
    "sgd_(p(), r(), g(), None, False)",
    f"momentum_({_MOMENTUM}, False, '', 0.0, False, 1.0)",
    f"momentum_({_MOMENTUM}, True, 'l2_decay', 0.3, False, 1.0)",
    "merged_momentum_([p(), p()], [g(), g()], [s(), s()], [r()], None, 0.9, True,"
    " ['', 'l2_decay'], [0.0, 0.3], False, 1.0)",
    f"adam_({_ADAM.format(None, None)}, False, 1000, False, False, False)",
    f"adam_({_ADAM.format('s()', None)}, False, 1000, False, False, True)",
    f"adam_({_ADAM.format(None, 'b(True)')}, False, 1000, False, False, False)",
    f"adam_({_ADAM.format(None, 'b(False)')}, False, 1000, False, False, False)",
    f"adamw_({_ADAM.format(None, None)}, 1.0, 0.2, True, False, 1000, False, False, False)",
    f"adamw_({_ADAM.format('s()', None)}, 1.0, 0.2, False, False, 1000, False, False, True)",
    "merged_adam_([p(), p()], [g(), g()], [r(), r()], [s(), s()], [s(), s()], None,"
    " [b(0.81), b(0.9)], [b(0.64), b(0.8)], None, 0.9, 0.8, 0.01, False, False, False)",
    "adamax_(p(), g(), r(), s(), s(), b(0.81), None, 0.9, 0.8, 0.01, False)",
    "adagrad_(p(), g(), s(), r(), None, 0.01, False)",
    "adadelta_(p(), g(), s(), s(), r(), None, 0.9, 0.01, False)",
    f"rmsprop_({_RMSPROP}, False, False)",
    f"rmsprop_({_RMSPROP}, True, False)",
    "rprop_(p(), g(), p(), s(), None, t([0.3, 0.9]), t([0.5, 1.2]), False)",
    f"lamb_({_LAMB}, 0.1, 0.9, 0.8, 0.01, False, False)",
    f"lamb_({_LAMB}, 0.0, 0.9, 0.8, 0.01, False, False)",
    f"lamb_({_LAMB}, 0.0, 0.9, 0.8, 0.01, True, False)",
]


def outcome(paddle, call):
    """The results of the call, and then every tensor that was made for it."""
    random, made = np.random.RandomState(0), []

    def tensor(values):
        values = np.asarray(values)
        made.append(paddle.to_tensor(values if values.dtype == bool else values.astype("float32")))
        return made[-1]

    def listed(x):
        if isinstance(x, (list, tuple)):
            return [listed(each) for each in x] or None
        return x.tolist() if x is not None and x._is_initialized() else None

    makers = {
        **dict.fromkeys("pg", lambda: tensor(random.randn(3))),
        "s": lambda: tensor(random.rand(3)),
        "b": lambda value: tensor([value]),
        "t": tensor,
        "r": lambda: tensor(0.1),
    }
    return [listed(eval(f"ops.{call}", {"ops": paddle._C_ops, **makers})), listed(made)]


if __name__ == "__main__":
    import paddle

    lines = [f"{json.dumps(call)}: {json.dumps(outcome(paddle, call))}" for call in CASES]
    pathlib.Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
