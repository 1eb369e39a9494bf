"""Time `examples/chat.py` a token at a time, beside the speed at which this machine reads memory.

The model has the shapes of SmolLM2-135M and random weights, so nothing is downloaded. A token must
read each weight, and each key and value so far, once: those are the bytes that are counted.
"""

import argparse
import itertools
import runpy
import statistics
import time
from pathlib import Path

import paddle

CONFIG = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "vocab_size": 49152,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100_000,
    "eos_token_id": None,
}
WIDTHS = "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"
BYTES = {"float32": (4, 4), "bfloat16": (2, 2), "int8": (1, 4)}  # Of a weight, and of a key.
Llama = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "chat.py"))["Llama"]


def random_weights(config):
    size, inner = config["hidden_size"], config["intermediate_size"]
    shared = size // config["num_attention_heads"] * config["num_key_value_heads"]
    block = {f"self_attn.{name}_proj": [shared if name in "kv" else size, size] for name in "qkvo"}
    block |= {f"mlp.{name}_proj": [inner, size] for name in ("gate", "up")}
    block |= {"mlp.down_proj": [size, inner]}
    block |= {"input_layernorm": [size], "post_attention_layernorm": [size]}
    shapes = {"embed_tokens": [config["vocab_size"], size], "norm": [size]}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in block.items()}
    return {
        f"model.{name}.weight": paddle.uniform(shape) * (size**-0.5 if len(shape) > 1 else 1)
        for name, shape in shapes.items()
    }


def seconds_each(steps):
    times = [time.perf_counter() for _ in steps]
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def read_bandwidth(memory):
    """Bytes a second, by the quicker of two ways to read `memory` on all threads."""
    row = paddle.ones([1, memory.shape[1]])
    readers = memory.sum, lambda: paddle.matmul(row, memory, transpose_y=True)
    return 4 * int(memory.size) / min(seconds_each(read() for _ in range(8)) for read in readers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", nargs="+", choices=BYTES, default=list(BYTES))
    parser.add_argument("--prompt", type=int, default=32, help="tokens before the reply")
    parser.add_argument("--reply", type=int, default=96, help="tokens that are timed")
    parser.add_argument("--scale", type=int, default=1, help="make the model so many times as wide")
    options = parser.parse_args()
    config = CONFIG | {name: CONFIG[name] * options.scale for name in WIDTHS}
    weights, memory = random_weights(config), paddle.ones([1 << 15, 1 << 12])  # 512 MiB.
    count = sum(int(weight.size) for weight in weights.values())
    print(f"{'weights':9} ms/token  MB/token    GB/s  reading GB/s  share")
    for kind in options.weights:
        model = Llama(config, weights, kind)
        seconds = seconds_each(model.reply([1] * options.prompt, options.reply))
        cached = sum(int(cache[:, 0].size) for cache in model.caches)
        cached *= options.prompt + options.reply / 2
        read, bandwidth = count * BYTES[kind][0] + cached * BYTES[kind][1], read_bandwidth(memory)
        print(
            f"{kind:9} {seconds * 1e3:8.2f} {read / 1e6:9.1f} {read / seconds / 1e9:7.1f} "
            f"{bandwidth / 1e9:13.1f} {read / seconds / bandwidth:6.0%}"
        )


if __name__ == "__main__":
    main()
