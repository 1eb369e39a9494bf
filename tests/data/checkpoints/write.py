"""Writes the checkpoints in this folder. Run it with real PaddlePaddle, once for each release."""

from pathlib import Path

import numpy as np
import paddle

assert not hasattr(paddle.version, "oarlock_version"), "These files must come from real Paddle."
FOLDER = Path(__file__).parent / f"paddle-{paddle.version.major}.{paddle.version.minor}"
X = paddle.to_tensor(np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3) ** 3)
DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float64", "complex64"]


def save(obj, name, **options):
    paddle.save(obj, str(FOLDER / name), **options)


def train(steps):
    for _ in range(steps):
        ((model(X) - X[:, :2]) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        scheduler.step()


paddle.seed(0)
model = paddle.nn.Sequential(paddle.nn.Linear(3, 2, bias_attr=False), paddle.nn.BatchNorm1D(2))
scheduler = paddle.optimizer.lr.StepDecay(0.1, step_size=2, gamma=0.5)
optimizer = paddle.optimizer.AdamW(scheduler, parameters=model.parameters())
train(3)
save(model.state_dict(), "step3.pdparams", protocol=2)
save(optimizer.state_dict(), "step3.pdopt")
save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 3}, "step3.pd")
train(2)
save(model.state_dict(), "step5.pdparams", protocol=3)

values = paddle.arange(6, dtype="float32").reshape([2, 3])
typed = {dtype: values.astype(dtype) for dtype in DTYPES}
save(typed, "dtypes.pdparams")
save([values.value().get_tensor()], "raw.pd")
save({"dtype": paddle.float16, "random": paddle.get_rng_state()}, "objects.pd")
SETTINGS = [getattr(paddle, name) for name in ("int16", "int32", "int64", "float32", "float64")]
save({"dtypes": SETTINGS, "by dtype": {paddle.float32: {paddle.bfloat16}}}, "settings.pd")
save({"dtype": paddle.float32, "model": model.state_dict()}, "setting_and_model.pd")
save(values.value().get_tensor(), "binary.pd", use_binary_format=True)
if paddle.version.major != "2":
    save(typed, "dtypes.safetensors", safetensors=True)
    shared = FOLDER.with_name(f"distributed-{FOLDER.name}")
    paddle.distributed.save_state_dict({"typed": typed, "step": paddle.to_tensor(3)}, str(shared))
