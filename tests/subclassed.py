"""Optimizer subclasses as toolkits write them, for either framework.

Run with PaddlePaddle, this file records the results that `test_optimizer_subclasses.py` expects.
"""

import json
from pathlib import Path

import numpy as np
import paddle

optim = paddle.optimizer
RECORD = Path(__file__).parent / "data" / "subclassed_optimizers.json"


class Lion(optim.Optimizer):
    """A rule of its own, with an accumulator and an option that groups may set."""

    def __init__(self, learning_rate, beta=0.9, **options):
        super().__init__(learning_rate, **options)
        self._beta = beta
        self._default_dict = {"beta": beta}

    def _update_param_group(self, parameters):
        self._beta = parameters.get("beta", self._default_dict["beta"])
        return parameters["params"]

    def _create_accumulators(self, block, parameters):
        if isinstance(parameters, dict):
            parameters = self._update_param_group(parameters)
        for each in parameters:
            if each.name not in self._already_create_accumulator:
                self._add_accumulator("mean", each, fill_value=0.25)
                self._already_create_accumulator.add(each.name)

    def _append_optimize_op(self, block, param_and_grad):
        if isinstance(param_and_grad, dict):
            param_and_grad = self._update_param_group(param_and_grad)
        param, grad = param_and_grad
        mean = self._get_accumulator("mean", param)
        paddle.assign(self._beta * mean + (1 - self._beta) * grad, mean)
        param.subtract_(self._create_param_lr(param_and_grad) * paddle.tanh(mean))


class Counting(Lion):
    """Keeps a count for each parameter, which `_finish_update` advances."""

    def _create_accumulators(self, block, parameters):
        super()._create_accumulators(block, parameters)
        for each in contents(parameters):
            self._add_accumulator("count", each, fill_value=1, shape=[1], dtype="float32")

    def _append_optimize_op(self, block, param_and_grad):
        super()._append_optimize_op(block, param_and_grad)
        param = contents(param_and_grad)[0]
        param.set_value(param * (1 - 0.1 / self._get_accumulator("count", param)))

    def _finish_update(self, block, parameters_and_grads):
        for param, _ in contents(parameters_and_grads):
            self._accumulators["count"][param.name].add_(paddle.ones([1]))


class OwnStep(optim.Optimizer):
    """Overrides `step`, and reads the groups' defaults."""

    @paddle.no_grad()
    def step(self):
        groups = self._param_groups
        if not isinstance(groups[0], dict):
            groups = [{"params": groups, "grad_clip": self._grad_clip, "weight_decay": None}]
        for group in groups:
            pairs = [(each, each.grad) for each in group["params"]]
            shrink = 1.0 if group["weight_decay"] is None else 0.9
            for param, grad in group["grad_clip"](pairs) if group["grad_clip"] else pairs:
                total = self._add_accumulator("total", param)
                total.add_(grad)
                param.set_value(shrink * param - self.get_lr() * total)


class LayerWise(optim.AdamW):
    """Changes a parameter's rate around the built-in update."""

    def _append_optimize_op(self, block, param_and_grad):
        param = contents(param_and_grad)[0]
        earlier = param.optimize_attr["learning_rate"]
        param.optimize_attr["learning_rate"] *= 0.5**param.ndim
        result = super()._append_optimize_op(block, param_and_grad)
        param.optimize_attr["learning_rate"] = earlier
        return result


class Mini(optim.AdamW):
    """Replaces the built-in accumulators, one of them with another shape."""

    def _add_moments_pows(self, p):
        self._add_accumulator(self._moment1_acc_str, p, dtype=p.dtype)
        self._add_accumulator(self._moment2_acc_str, p, dtype=p.dtype, shape=[1])
        self._add_accumulator(self._beta1_pow_acc_str, p, fill_value=self._beta1, shape=[1])

    def _append_optimize_op(self, block, param_and_grad):
        if isinstance(param_and_grad, dict):
            param_and_grad = self._update_param_group(param_and_grad)
        param, grad = param_and_grad
        first = self._get_accumulator_master(self._moment1_acc_str, param)
        second = self._get_accumulator_master(self._moment2_acc_str, param)
        power = self._get_accumulator_master(self._beta1_pow_acc_str, param)
        rate = self._create_param_lr(param_and_grad)
        first[:] = self._beta1 * first + (1 - self._beta1) * grad
        second[:] = self._beta2 * second + (1 - self._beta2) * (grad * grad).mean()
        step = first / (1 - power) / (second.sqrt() + self._epsilon)
        param[:] = param * (1 - rate * self._weight_decay) - rate * step
        power[:] = power * self._beta1


class ByHand(optim.Adam):
    """Its own arithmetic, on the built-in accumulators."""

    def _append_optimize_op(self, block, param_and_grad):
        param, grad = contents(param_and_grad)
        first = self._get_accumulator("moment1", param)
        power = self._get_accumulator("beta1_pow_acc", param)
        first.set_value(0.5 * first + grad)
        param.set_value(param - 0.1 * power * first)
        power.scale_(0.5)


class Smoothed(optim.Momentum):
    """Adds an accumulator to the built-in one."""

    def _create_accumulators(self, block, parameters):
        super()._create_accumulators(block, parameters)
        for each in contents(parameters):
            self._add_accumulator("smooth", each)

    def _append_optimize_op(self, block, param_and_grad):
        result = super()._append_optimize_op(block, param_and_grad)
        param = contents(param_and_grad)[0]
        smooth = self._get_accumulator("smooth", param)
        smooth.set_value(0.5 * (smooth + param))
        param.set_value(0.9 * param + 0.1 * smooth)
        return result


class OwnRate(optim.SGD):
    def _create_param_lr(self, param_and_grad):
        return super()._create_param_lr(param_and_grad) * 0.5 ** param_and_grad[0].ndim


class Projected(optim.Adamax):
    """Adamax advances its powers in the hook that this overrides."""

    def _finish_update(self, block, parameters_and_grads):
        super()._finish_update(block, parameters_and_grads)
        for param, _ in contents(parameters_and_grads):
            param.clip_(-0.6, 0.6)


KINDS = [Lion, Counting, OwnStep, LayerWise, Mini, ByHand, Smoothed, OwnRate, Projected]


def contents(given):
    return given["params"] if isinstance(given, dict) else given


class Run:
    """A small model with an optimizer of the given kind."""

    def __init__(self, kind, grouped, **options):
        self.model = paddle.nn.Linear(2, 2, bias_attr=paddle.ParamAttr(learning_rate=2.0))
        self.model.weight.set_value(np.array([[0.5, -1], [0.25, 2]], "float32"))
        parameters = weight, bias = self.model.parameters()
        if grouped:
            own = {"learning_rate": 0.5, "weight_decay": 0.25}
            own |= {"beta": 0.5} if issubclass(kind, Lion) else {}
            parameters = [{"params": [weight], **own}, {"params": [bias]}]
        if not issubclass(kind, (optim.Lamb, optim.Rprop)):
            options["weight_decay"] = 0.1
        self.schedule = optim.lr.ExponentialDecay(0.1, 0.8)
        clip = paddle.nn.ClipGradByGlobalNorm(1.5)
        self.optimizer = kind(self.schedule, parameters=parameters, grad_clip=clip, **options)

    def step(self, x):
        ((self.model(x) - 1) ** 2).mean().backward()
        self.optimizer.step()
        self.optimizer.clear_grad()

    def train(self, steps):
        for step in steps:
            self.step(paddle.to_tensor(np.sin(np.arange(6, dtype="float32") + step).reshape(3, 2)))
            self.schedule.step()
        return [float(x) for each in self.model.parameters() for x in each.numpy().flat]

    def state(self):
        entries = self.optimizer.state_dict().items()
        return {key: value.numpy().tolist() for key, value in entries if key != "LR_Scheduler"}


def results(kind, grouped):
    with paddle.utils.unique_name.guard():
        run = Run(kind, grouped)
        return {"weights": run.train(range(6)), "state": run.state()}


if __name__ == "__main__":
    lines = [
        f'"{kind.__name__}-{grouped}": {json.dumps(results(kind, grouped))}'
        for kind in KINDS
        for grouped in (False, True)
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
