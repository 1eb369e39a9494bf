"""Chat with SmolLM2-135M, a small Llama. An empty line ends the chat.

It needs `pip install huggingface_hub "tokenizers>=1"`. The first run downloads 270 MB of weights.
"""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path

import paddle
import paddle.nn.functional as F
from paddle.nn.quant import weight_only_linear, weight_quantize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
OPENING = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


class Linear:
    """The product with an `[outputs, inputs]` matrix."""

    def __init__(self, weight, kind):
        self.weight, self.scale = weight_quantize(weight.T) if kind == "int8" else (weight, None)

    def __call__(self, x):
        if self.scale is None:
            return paddle.matmul(x, self.weight, transpose_y=True)
        return weight_only_linear(x, self.weight, weight_scale=self.scale)


def normalise(x, weight, epsilon):
    wide = x.astype("float32")
    return (wide * paddle.rsqrt(wide.pow(2).mean(-1, True) + epsilon)).astype(x.dtype) * weight


class Block:
    def __init__(self, config, take, kind):
        def joined(*names):  # One large product is quicker than several small ones.
            return Linear(paddle.concat([take(f"{name}_proj") for name in names]), kind)

        self.heads, self.groups = config["num_attention_heads"], config["num_key_value_heads"]
        self.epsilon = config["rms_norm_eps"]
        self.first, self.second = take("input_layernorm"), take("post_attention_layernorm")
        self.qkv = joined("self_attn.q", "self_attn.k", "self_attn.v")
        self.merge = joined("self_attn.o")
        self.up, self.down = joined("mlp.gate", "mlp.up"), joined("mlp.down")

    def attend(self, x, cache, places, cos, sin, mask):
        count, heads, groups, width = x.shape[0], self.heads, self.groups, cache.shape[-1]
        parts = self.qkv(x).reshape([count, -1, width]).transpose([1, 0, 2])
        turning, v = parts[:-groups], parts[-groups:]
        low, high = turning.chunk(2, -1)
        turned = paddle.concat([low * cos - high * sin, high * cos + low * sin], -1)
        q, k = turned[:heads].reshape([groups, -1, width]), turned[heads:]
        cache[:, places] = paddle.concat([k, v])
        scores = paddle.matmul(q, cache[:groups], transpose_y=True)
        mixed = F.softmax(scores * width**-0.5 + mask) @ cache[groups:]
        return self.merge(mixed.reshape([heads, count, width]).transpose([1, 0, 2]).flatten(1))

    def __call__(self, x, *context):
        x = x + self.attend(normalise(x, self.first, self.epsilon), *context)
        gate, up = self.up(normalise(x, self.second, self.epsilon)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama:
    """One conversation. Each call goes on from the tokens that it has been given before.

    The caches of keys and values have room to spare, and are written in place. So a step keeps its
    shapes, and is compiled again only when they double.
    """

    def __init__(self, config, weights, kind, room=128):
        def taker(prefix):
            dtype = "float32" if kind == "int8" else kind
            return lambda name: weights[f"model.{prefix}{name}.weight"].astype(dtype)

        layers = range(config["num_hidden_layers"])
        self.blocks = [Block(config, taker(f"layers.{i}."), kind) for i in layers]
        self.words, self.norm = map(taker(""), ["embed_tokens", "norm"])
        self.head = Linear(self.words, kind)
        width = config["hidden_size"] // config["num_attention_heads"]
        self.rates = config["rope_theta"] ** -(paddle.arange(0, width, 2, "float32") / width)
        shape = [2 * config["num_key_value_heads"], room, width]
        self.caches = [paddle.zeros(shape, self.words.dtype) for _ in layers]
        self.config, self.length = config, 0
        self.step = paddle.jit.to_static(self.logits, full_graph=True)

    def logits(self, tokens, places):
        x, block = F.embedding(tokens, self.words), self.blocks[0]
        angles = places.astype("float32")[:, None] * self.rates
        is_later = paddle.arange(self.caches[0].shape[1]) > places[:, None]
        mask = paddle.where(is_later, -float("inf"), 0.0).tile([block.heads // block.groups, 1])
        position = [each.astype(x.dtype) for each in (angles.cos(), angles.sin(), mask)]
        for block, cache in zip(self.blocks, self.caches):
            x = block(x, cache, places, *position)
        return self.head(normalise(x[-1:], self.norm, block.epsilon))

    @paddle.no_grad()
    def __call__(self, tokens):
        """The logits of the token that follows."""
        places = paddle.to_tensor([self.length + i for i in range(len(tokens))])
        self.length += len(tokens)
        while self.length > self.caches[0].shape[1]:
            self.caches = [paddle.concat([x, paddle.zeros_like(x)], 1) for x in self.caches]
        return (self.step if len(tokens) == 1 else self.logits)(paddle.to_tensor(tokens), places)

    def reply(self, prompt, most):
        """The likeliest token, again and again. The model has heard all that this yields."""
        logits = self(prompt)
        for _ in range(most):
            if (token := int(logits.argmax(-1))) == self.config["eos_token_id"]:
                break
            yield token
            logits = self([token])


def questions():
    with contextlib.suppress(EOFError):
        while line := input("> ").strip():
            yield line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", choices=["float32", "bfloat16", "int8"], default="int8")
    parser.add_argument("--length", type=int, default=200, help="the most tokens in a reply")
    options = parser.parse_args()
    try:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer
    except ImportError:
        parser.error('first run: pip install huggingface_hub "tokenizers>=1"')

    config, weights, vocabulary = (hf_hub_download(MODEL, name) for name in FILES)
    config = json.loads(Path(config).read_bytes())
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    model = Llama(config, paddle.load(weights, safetensors=True), options.weights)
    before = OPENING
    for line in questions():
        prompt = tokenizer.encode(before + TURN.format(line)).ids
        text, times = tokenizer.decode_stream(), []
        if model.length + len(prompt) + options.length > config["max_position_embeddings"]:
            sys.exit("The conversation would be longer than the model can follow.")
        for token in model.reply(prompt, options.length):
            print(text.step(token) or "", end="", flush=True)
            times.append(time.perf_counter())
        if len(times) > 1:
            print(f"\n[{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens/s]", end="")
        print()
        before = "<|im_end|>\n"


if __name__ == "__main__":
    main()
