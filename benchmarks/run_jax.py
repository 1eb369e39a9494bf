"""The workloads in JAX, each training step one jitted function with donated state.

Mode: step. A model is a function of `take`, which hands out its next parameter.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import common


def linear(take, x, size):
    return x @ take(x.shape[-1], size) + take(size)


def dense(take, x, sizes, activation):
    for size in sizes[:-1]:
        x = activation(linear(take, x, size))
    return linear(take, x, sizes[-1])


def norm(take, x, axes):
    wide, size = x.astype("float32"), x.shape[-1]
    mean, variance = wide.mean(axes, keepdims=True), wide.var(axes, keepdims=True)
    scaled = (wide - mean) * jax.lax.rsqrt(variance + 1e-5) * (1 + take(size)) + take(size)
    return scaled.astype(x.dtype)


def conv_bn(take, x, cout, size, stride, groups=1):
    weight = take(size, size, x.shape[-1] // groups, cout)
    x = jax.lax.conv_general_dilated(
        x,
        weight,
        (stride, stride),
        [(size // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )
    return norm(take, x, (0, 1, 2))


def resnet(take, x):
    x = jax.nn.relu(conv_bn(take, x, 32, 3, 1))
    for cout, stride in common.RESNET_STAGES:
        body = conv_bn(take, jax.nn.relu(conv_bn(take, x, cout, 3, stride)), cout, 3, 1)
        x = jax.nn.relu(body + (conv_bn(take, x, cout, 1, stride) if stride > 1 else x))
    return linear(take, x.mean((1, 2)), 10)


def mobile(take, x):
    x = jax.nn.hard_swish(conv_bn(take, x, 16, 3, 2))
    for cout, stride in common.MOBILE_STAGES:
        x = jax.nn.hard_swish(conv_bn(take, x, x.shape[-1], 3, stride, x.shape[-1]))
        x = jax.nn.hard_swish(conv_bn(take, x, cout, 1, 1))
    return linear(take, x.mean((1, 2)), 10)


def gpt(take, ids):
    x = take(4096, 256)[ids]
    for _ in range(4):
        qkv = linear(take, norm(take, x, -1), 768).reshape(-1, 128, 3, 4, 64)
        kernel = "cudnn" if common.DEVICE == "gpu" and x.dtype != "float32" else None
        mixed = jax.nn.dot_product_attention(
            qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True, implementation=kernel
        )
        x = x + linear(take, mixed.reshape(-1, 128, 256), 256)
        x = x + linear(
            take, jax.nn.gelu(linear(take, norm(take, x, -1), 1024), approximate=False), 256
        )
    return linear(take, norm(take, x, -1), 4096).reshape(-1, 4096)


def lstm(take, x):
    def cell(weight, state, projected):
        i, f, g, o = jnp.split(projected + state[0] @ weight, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    x = x.swapaxes(0, 1)
    for _ in range(2):
        zeros = jnp.zeros((x.shape[1], 256), x.dtype)
        _, x = jax.lax.scan(
            functools.partial(cell, take(256, 1024)), (zeros, zeros), linear(take, x, 1024)
        )
    return linear(take, x[-1], 10)


MODELS = {
    "tiny": lambda take, x: dense(take, x, [20, 5, 10], jax.nn.relu),
    "mlp": lambda take, x: dense(take, x, [512, 512, 10], jax.nn.relu),
    "resnet": resnet,
    "mobile": mobile,
    "gpt": gpt,
    "lstm": lstm,
    "recsys": lambda take, rows: dense(
        take, rows.reshape(len(rows), -1), [256, 64, 2], jax.nn.relu
    ),
    "pinn": lambda take, x: dense(take, x, [64, 64, 64, 1], jnp.tanh),
}


def sgd(momentum):
    """An optimizer gives one parameter's first state, and a function that updates both."""

    def plain(count, x, g, state):
        return x - 0.01 * g, state

    def heavy(count, x, g, velocity):
        velocity = momentum * velocity + g
        return x - 0.01 * velocity, velocity

    return (jnp.zeros_like, heavy) if momentum else (lambda x: (), plain)


def adam():
    def update(count, x, g, moments):
        mean, square = 0.9 * moments[0] + 0.1 * g, 0.999 * moments[1] + 0.001 * g * g
        change = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return x - 1e-3 * change, (mean, square)

    return lambda x: (jnp.zeros_like(x), jnp.zeros_like(x)), update


def main(workload, mode, dtype):
    assert mode == "step"
    jax.config.update("jax_platforms", {"gpu": "cuda"}.get(common.DEVICE, common.DEVICE))
    precision = "highest" if dtype == "float32" else "default"  # All frameworks use true float32.
    rng, shapes = np.random.default_rng(1), []

    def draw(*shape):
        values = rng.standard_normal(shape, dtype=np.float32) * (0.05 if len(shape) > 1 else 0)
        return jax.device_put(values)

    def create(*shape):
        shapes.append(shape)
        return jnp.zeros(shape)

    def model(parameters, x):
        remaining = iter(parameters)
        x = x.astype(dtype) if x.dtype.kind == "f" else x
        with jax.default_matmul_precision(precision):
            scores = MODELS[workload](lambda *shape: next(remaining).astype(dtype), x)
        return scores.astype("float32")

    def objective(parameters, x, y):
        if workload == "pinn":
            du = jax.grad(lambda x: model(parameters, x).sum())
            return ((jax.grad(lambda x: du(x).sum())(x) - y) ** 2).mean()
        scores = model(parameters, x)
        return (
            jax.nn.logsumexp(scores, 1) - jnp.take_along_axis(scores, y[:, None], 1)[:, 0]
        ).mean()

    data = [
        (jnp.asarray(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x), jnp.asarray(y))
        for x, y in common.batches(workload)
    ]
    table = draw(common.RECSYS_ROWS, 32) if workload == "recsys" else None
    jax.eval_shape(lambda x: MODELS[workload](create, x if table is None else table[x]), data[0][0])
    parameters = [draw(*shape) for shape in shapes]
    momentum = {"tiny": None, "recsys": None, "resnet": 0.9, "mobile": 0.9}
    start, improve = sgd(momentum[workload]) if workload in momentum else adam()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        parameters, moments, table, count = state
        if table is None:
            loss, grads = jax.value_and_grad(objective)(parameters, x, y)
        else:
            loss, (grads, rows) = jax.value_and_grad(objective, (0, 1))(parameters, table[x], y)
            table = table.at[x].add(-0.01 * rows)
        parameters, moments = zip(
            *map(functools.partial(improve, count), parameters, grads, moments)
        )
        return (parameters, moments, table, None if count is None else count + 1), loss

    count = None if workload in momentum else jnp.ones(())
    state = (tuple(parameters), tuple(map(start, parameters)), table, count)

    def train(x, y):
        nonlocal state
        state, loss = update(state, x, y)
        return float(loss)

    common.measure(train, data)


if __name__ == "__main__":
    main(*common.arguments())
