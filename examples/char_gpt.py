"""Train a small character-level GPT on Python's own help texts, then let it write some more."""

import argparse
import re
import textwrap
import time
from pydoc_data.topics import topics

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from tqdm import tqdm

CONTEXT, WIDTH, HEADS, DEPTH = 32, 96, 3, 3
BATCH_SIZE = 16
PEAK_RATE, WARM_UP = 6e-3, 0.05


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape([batch, length, 3, HEADS, -1]).unbind(2)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(mixed.flatten(2))
        return x + self.mlp(x)


class GPT(nn.Layer):
    def __init__(self, alphabet_size):
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, alphabet_size))

    def forward(self, ids):
        x = self.characters(ids) + self.positions(paddle.arange(ids.shape[1]))
        return self.head(self.blocks(x))


def read_prose():
    """The sentences behind `help()`, without the code, tables and headings."""
    paragraphs = re.sub(r'[*"]', "", "\n\n".join(topics.values())).split("\n\n")
    sentences = (
        sentence
        for paragraph in paragraphs
        for sentence in re.split(r"(?<=\.) ", " ".join(paragraph.split()))
        if re.fullmatch(r"[A-Z][A-Za-z0-9 ,;:()-]{20,}\.", sentence)
    )
    return " ".join(dict.fromkeys(sentences))


def train(model, ids, seconds):
    """Train until the time is up, with a learning rate that follows the clock."""
    optimizer = paddle.optimizer.AdamW(
        PEAK_RATE, beta2=0.99, weight_decay=0.1, parameters=model.parameters()
    )
    windows = np.lib.stride_tricks.sliding_window_view(ids, CONTEXT + 1)
    rng = np.random.default_rng(0)

    @paddle.jit.to_static(full_graph=True)
    def learn(batch):
        loss = F.cross_entropy(model(batch[:, :-1]), batch[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    def step(progress):
        optimizer.set_lr(PEAK_RATE * min(progress / WARM_UP, 1 - progress))
        return float(learn(paddle.to_tensor(windows[rng.integers(len(windows), size=BATCH_SIZE)])))

    for _ in range(3):  # The first steps compile, so they are not timed.
        step(0.0)
    losses, elapsed, start = [], 0.0, time.perf_counter()
    layout = "training {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=seconds, bar_format=layout, mininterval=0.5) as bar:
        while elapsed < seconds:
            losses.append(step(elapsed / seconds))
            elapsed = time.perf_counter() - start
            speed = len(losses) * BATCH_SIZE * CONTEXT / elapsed
            bar.set_postfix_str(f"loss {np.mean(losses[-20:]):.2f}, {speed:,.0f} tokens/s", False)
            bar.update(min(elapsed, seconds) - bar.n)
    print(
        f"{len(losses):,} steps at {speed:,.0f} tokens/s: "
        f"loss {losses[0]:.2f} -> {np.mean(losses[-20:]):.2f}"
    )


@paddle.no_grad()
def generate(model, prompt, count, temperature=0.6):
    ids = list(prompt)
    for _ in range(count):
        logits = model(paddle.to_tensor([ids[-CONTEXT:]]))[0, -1]
        ids.append(paddle.multinomial(F.softmax(logits / temperature)).item())
    return ids


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="how long to train")
    parser.add_argument("--prompt", default="A function ", help="how the sample starts")
    parser.add_argument("--length", type=int, default=500, help="characters to write")
    options = parser.parse_args()

    text = read_prose()
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    if options.seconds <= 0:
        parser.error("--seconds must be positive")
    if not options.prompt or not set(options.prompt) <= codes.keys():
        parser.error(f"--prompt must be made of these characters: {''.join(alphabet)!r}")

    paddle.seed(0)
    model = GPT(len(alphabet))
    size = sum(int(parameter.size) for parameter in model.parameters())
    print(f"A GPT of {size:,} parameters learns {len(text):,} characters of Python's help.")
    train(model, np.array([codes[character] for character in text]), options.seconds)

    model.eval()
    ids = generate(model, [codes[character] for character in options.prompt], options.length)
    print("\n" + textwrap.fill("".join(alphabet[code] for code in ids), 80))


if __name__ == "__main__":
    main()
