"""Quantised models that run on Oarlock and on real Paddle, which `write_quantized.py` records."""

import numpy as np
import paddle
from paddle import nn
from paddle.quantization import PTQ, QAT, ImperativePTQ, KLQuantizer, QuantConfig
from paddle.quantization.observers import AbsmaxObserver, GroupWiseWeightObserver
from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver

IMAGES = [2, 3, 6, 6]


def sample(shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).standard_normal(shape).astype("f"))


def _filled(model):
    for seed, (name, weight) in enumerate(sorted(model.state_dict().items()), 10):
        values = sample(weight.shape, seed) * 0.3
        weight.set_value(values.abs() + 0.5 if "variance" in name else values)
    model.eval()
    return model


def network():
    layers = [
        nn.Conv2D(3, 4, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2D(4),
        nn.ReLU(),
        nn.Sequential(nn.Conv2D(4, 4, 3, 2, groups=4), nn.quant.Stub()),
        nn.Flatten(),
        nn.Linear(16, 3),
    ]
    return _filled(nn.Sequential(*layers))


def converted(model, config, shape, **options):
    ptq = PTQ(config)
    observed = ptq.quantize(model)
    for seed in (1, 2):
        observed(sample(shape, seed))
    return ptq.convert(observed, **options)


def _by_type(weight):
    config = QuantConfig(None, None)
    config.add_type_config([nn.Conv2D, nn.Linear], AbsmaxObserver(), weight)
    return config


def everywhere():
    return converted(network(), QuantConfig(AbsmaxObserver(), AbsmaxObserver()), IMAGES), IMAGES


def four_bits():
    return converted(network(), _by_type(AbsmaxObserver(4)), IMAGES, remain_weight=True), IMAGES


def groups():
    model = _filled(nn.Sequential(nn.Linear(256, 2)))
    return converted(model, _by_type(GroupWiseWeightObserver()), [2, 256]), [2, 256]


def trained():
    model, quanter = network(), FakeQuanterWithAbsMaxObserver()
    model.train()
    model = QAT(QuantConfig(quanter, quanter)).quantize(model)
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    for seed in (1, 2):
        model(sample(IMAGES, seed)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    model.eval()
    return model, IMAGES


def fused():
    return ImperativePTQ().quantize(network(), fuse=True, fuse_list=[["0", "1"]]), IMAGES


MODELS = [everywhere, four_bits, groups, trained, fused]


def kl_thresholds():
    quantizer = KLQuantizer()
    for seed, gain in enumerate([1, 1.7, 0.5]):
        x = sample([5000], seed) * gain
        quantizer.sample_data(None, (x, x**3, nn.functional.relu(x)))
    quantizer.cal_thresholds()
    return np.array(quantizer.thresholds)


def operator_calls():
    """Names, operands and attributes. The values are ties, or nearly, and some are out of range."""
    x = (np.arange(-132, 132, 11).reshape(2, 3, 4) + 0.5).astype("f") * np.float32(1.7 / 127)
    levels, one, three = np.round(x * 60), np.float32([1.7]), np.float32([1.7, 0, 0.4])
    for bits, ties in ((8, 0), (8, 1), (4, 0)):
        rounding = {"bit_length": bits, "round_type": ties}
        for axis, scale, skips in ((-1, one, False), (1, three, False), (-1, one, True)):
            linear = {"quant_axis": axis, "qmin": -5, "qmax": 2 ** (bits - 1) - 1, **rounding}
            linear["only_observer"] = skips
            yield "quantize_linear", [x, scale, scale * 0 + 3], linear
            yield "dequantize_linear", [levels, scale, scale * 0 + 3], linear
        for kind, last in (("quantize", {"is_test": False}), ("quantize_dequantize", {})):
            yield f"fake_{kind}_abs_max", [x], rounding
            yield f"fake_channel_wise_{kind}_abs_max", [x], {**rounding, "quant_axis": 1, **last}
            for is_test in (True, False):
                moving = {"moving_rate": 0.9, "bit_length": bits, "is_test": is_test} | rounding
                yield f"fake_{kind}_moving_average_abs_max", [x, one, one + 1, one + 2], moving
        window = {"window_size": 9, "bit_length": bits, "is_test": True} | rounding
        yield "fake_quantize_range_abs_max", [x, one, None], window
    yield "dequantize_linear", [levels.astype("int8"), three, three * 0], {"quant_axis": 1}
    yield "dequantize_abs_max", [levels.astype("int8"), one], {"max_range": 127.0}
    yield "fake_dequantize_max_abs", [levels, one], {"max_range": 7.0}
    for scales, bits in (([three], [8]), ([three, one], [8, 4])):
        settings = {"quant_bits": bits, "quant_axis": 1, "x_num_col_dims": 1}
        yield "fake_channel_wise_dequantize_max_abs", [levels, scales], settings


def tensors(nest):
    if isinstance(nest, list):
        return [*map(tensors, nest)]
    return None if nest is None else paddle.to_tensor(nest)
