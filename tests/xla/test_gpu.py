"""What only an NVIDIA GPU can show. Run them with `--device gpu`."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import oarlock as paddle
from oarlock._core import gpus
from oarlock._core.devices import current_device, manager

nn, F = paddle.nn, paddle.nn.functional
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _needs_a_gpu(device):
    if not device.startswith("gpu"):
        pytest.skip("it needs a GPU")


def latest_code():
    return next(reversed(manager().open(current_device())._programs.values()))._compiled.as_text()


def output_of(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_the_driver_and_jax_count_the_same_gpus():
    assert len(set(gpus.identities())) == len(jax.devices("gpu")) == paddle.cuda.device_count()


def test_a_script_gets_the_gpu_without_asking_and_can_decline():
    start, end = (
        "import paddle, sys; print('jax' in sys.modules); ",
        "print(paddle.ones([2]).place)",
    )
    assert output_of(start + end) == ["False", "Place(gpu:0)"]
    declining = f"{start}paddle.set_device('cpu'); {end}; print('jax' in sys.modules)"
    assert output_of(declining) == ["False", "Place(cpu)", "False"]


@pytest.mark.filterwarnings("error:Attention runs without cuDNN")
@pytest.mark.parametrize(
    ("dtype", "rows", "columns", "width", "causal", "is_fused"),
    [
        ("bfloat16", 128, 128, 64, True, True),
        ("float16", 6, 50, 128, False, True),
        ("bfloat16", 2, 2, 8, True, True),
        ("bfloat16", 6, 50, 64, True, False),
        ("float16", 7, 7, 20, False, False),
    ],
)
def test_attention_agrees_with_float32s(dtype, rows, columns, width, causal, is_fused):
    shapes = [(2, length, 3, width) for length in (rows, columns, columns, rows)]
    given = [paddle.to_tensor(RANDOM.standard_normal(shape)).astype(dtype) for shape in shapes]
    found = []
    for each in ("float32", dtype):
        *operands, g = (x.astype(each).detach() for x in given)
        for x in operands:
            x.stop_gradient = False
        result = F.scaled_dot_product_attention(*operands, is_causal=causal)
        results = [x.astype("float32") for x in (result, *paddle.grad(result, operands, g))]
        found.append([x.numpy() for x in results])
    is_able = paddle.device.get_device_capability() >= (8, 0)
    assert ("fmha" in latest_code()) == (is_fused and is_able)
    for exact, narrow in zip(*found):
        np.testing.assert_allclose(narrow, exact, 0.03, 0.05)


@pytest.mark.parametrize(
    ("flag", "function", "shapes"),
    [
        ("FLAGS_cublas_allow_tf32", paddle.matmul, [(512, 512)] * 2),
        ("FLAGS_cudnn_allow_tf32", F.conv2d, [(16, 128, 32, 32), (128, 128, 3, 3)]),
    ],
)
def test_tf32_is_used_only_when_it_is_allowed(flag, function, shapes, flags):
    if paddle.device.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no TF32")
    operands = [paddle.to_tensor(RANDOM.standard_normal(shape, "float32")) for shape in shapes]
    exact, errors = function(*(x.astype("float64") for x in operands)).numpy(), []
    for is_allowed in (False, True, False):
        flags(**{flag: is_allowed})
        errors.append(np.std(function(*operands).numpy() - exact) / np.std(exact))
    assert max(errors[0], errors[2]) < 2e-5 < errors[1] < 2e-3


def test_a_deterministic_run_repeats_bit_for_bit(flags):
    def gradients():
        paddle.seed(0)
        table, conv = nn.Embedding(5, 64), nn.Conv1D(64, 64, 3, padding=1, data_format="NLC")
        x = conv(table(paddle.randint(0, 5, [2, 128]))).reshape([2, 128, 2, 32]).astype("float16")
        F.scaled_dot_product_attention(x, x, x).astype("float32").square().sum().backward()
        grads = [table.weight.grad, conv.weight.grad]
        return [each.numpy() for each in grads]

    flags(FLAGS_cudnn_deterministic=True)
    first = gradients()
    assert all(each.any() for each in first)
    for _ in range(5):
        np.testing.assert_equal(gradients(), first)


def test_dlpack_stays_on_the_gpu():
    x = paddle.arange(6, dtype="float32").reshape([2, 3]) + 1
    theirs = jax.dlpack.from_dlpack(x)
    assert (theirs.device.platform, x.__dlpack_device__()) == ("gpu", (2, 0))
    for source in (theirs, paddle.to_dlpack(x)):
        back = paddle.from_dlpack(source)
        assert (back.place, back.scale_(2).tolist()) == (x.place, (x * 2).tolist())
    assert paddle.from_dlpack(theirs, device="cpu").place.is_cpu_place()
    assert theirs.tolist() == x.tolist()


def test_dlpack_with_pytorch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    theirs = torch.arange(6, device="cuda").reshape(2, 3).T * 2**40
    back = torch.from_dlpack(paddle.from_dlpack(theirs) + 1)
    assert back.is_cuda and back.tolist() == (theirs + 1).tolist()


def test_nearly_all_memory_may_be_used():
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    assert paddle.cuda.mem_get_info()[1] > 0.9 * 2**20 * int(subprocess.check_output(query))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_weights_survive_a_step_that_does_not_fit(is_compiled):
    model = nn.Linear(64, 64)
    optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters())

    def step(x):
        hidden = model(x)
        loss = (F.softmax(hidden @ hidden.T) @ hidden).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    run = paddle.jit.to_static(step, full_graph=True) if is_compiled else step
    float(run(paddle.randn([2, 64])))
    before = model.weight.numpy()
    with pytest.raises(MemoryError):
        float(run(paddle.randn([400_000, 64])))
    np.testing.assert_array_equal(model.weight.numpy(), before)
    assert np.isfinite(float(run(paddle.randn([2, 64]))))
