"""The examples run as a user runs them, but briefly."""

import gzip
import os
import re
import runpy
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run_example(tmp_path):
    def run(name, *arguments):
        settings = {"PYTHONPATH": str(ROOT / "src"), "OARLOCK_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.run(
            [sys.executable, "-W", "error", ROOT / "examples" / name, *arguments],
            cwd=tmp_path,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run


def write_idx(path, values):
    header = struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape)
    path.write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes(), compresslevel=1))


def test_char_gpt_learns_and_writes(run_example):
    done = run_example("char_gpt.py", "--seconds", "3", "--prompt", "Python", "--length", "5")
    assert done.returncode == 0, done.stderr
    first, last = re.search(r"tokens/s: loss (\S+) -> (\S+)", done.stdout).groups()
    assert float(last) < float(first)
    assert "\n\nPython" in done.stdout
    assert "100%" in done.stderr


def test_fashion_mnist_learns(run_example, tmp_path):
    rng = np.random.default_rng(0)
    for prefix, count in [("train", 600), ("t10k", 100)]:
        labels, images = rng.integers(10, size=count), rng.integers(64, size=(count, 28, 28))
        images[np.arange(count), 4 + 2 * labels] = 255  # The class is the height of a stripe.
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte.gz", labels)
    done = run_example("fashion_mnist.py", "--data", tmp_path, "--epochs", "4")
    assert done.returncode == 0, done.stderr
    epochs = np.array(re.findall(r"loss (\S+), test accuracy (\S+)%", done.stdout), float)
    losses, accuracies = epochs.T
    assert len(losses) == 4
    assert losses[-1] < losses[0] / 2
    assert accuracies[-1] > 80


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["fashion_mnist.py", "--data", "nowhere"], "Install dataset-fashion-mnist"),
        (["char_gpt.py", "--prompt", ""], "--prompt must be made of these characters"),
        (["read_text.py", "nothing.png"], "Give an image or a PDF file"),
    ],
)
def test_bad_arguments_get_advice(run_example, command, advice):
    done = run_example(*command)
    assert done.returncode != 0
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


def test_a_model_is_trained_exported_and_served(run_example):
    done = run_example("serve_model.py")
    assert done.returncode == 0, done.stderr
    assert int(re.match(r"(\d+)% of 100", done.stdout)[1]) >= 95


@pytest.mark.parametrize(("kind", "error"), [("float32", 1e-5), ("bfloat16", 0.1), ("int8", 0.1)])
def test_the_chat_model_decodes_from_its_cache_as_from_the_whole_text(kind, error):
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "decoding.py"))
    config = benchmark["CONFIG"] | {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 50}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    paddle.seed(0)
    llama, weights = benchmark["Llama"], benchmark["random_weights"](config)
    model, prompt = llama(config, weights, kind, room=8), [3, 1, 4, 1, 5]
    reply = list(model.reply(prompt, 9))
    found = model([2]).astype("float32").numpy()
    wanted = llama(config, weights, "float32")([*prompt, *reply, 2]).numpy()
    assert abs(found - wanted).max() < error * abs(wanted).max()
    assert len(reply) == 9
    assert paddle.explain(model.step).count("1 native call of") == 2  # The caches doubled once.
