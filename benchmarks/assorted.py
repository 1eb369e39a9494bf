"""Five more eager scripts, of kinds that `everyday.py` lacks. `--help` says how to run them."""

import itertools

import numpy as np
import twin

if twin.FRAMEWORK:
    from everyday import Encoder, Separable
    from twin import BatchNorm, Conv, F, Layer, Layers, Linear, fw, nn, seeded, tensor
else:
    Layer = object


def stage(inputs, outputs, stride=1):
    return nn.Sequential(Conv(inputs, outputs, 3, stride, 1), BatchNorm(outputs), nn.ReLU())


def segment(rng):
    """A U-shaped network on crops of changing size, with cross-entropy and a Dice loss."""
    widths = [16, 32, 64, 128]
    down = [stage(a, b, 2) for a, b in itertools.pairwise([3, *widths])]
    up = [stage(a + b, b) for a, b in itertools.pairwise(widths[::-1])]
    head = Conv(16, 6, 1)
    update = twin.updater(seeded(Layers([*down, *up, head])), 1e-4)

    def resized(x, size):
        return F.interpolate(x, size=list(size), mode="bilinear", align_corners=False)

    def step():
        size = [int(8 * rng.integers(12, 24)) for _ in range(2)]
        x, skips = tensor(rng.random((4, 3, *size), np.float32)), []
        for layer in down:
            skips.append(x := layer(x))
        for layer, skip in zip(up, skips[-2::-1]):
            x = layer(fw.concat([resized(x, skip.shape[2:]), skip], 1))
        logits = resized(head(x), size).permute([0, 2, 3, 1]).reshape([-1, 6])
        labels = tensor(rng.integers(0, 6, logits.shape[0]))
        odds, truth = F.softmax(logits, -1), F.one_hot(labels, 6).to(fw.float32)
        dice = 2 * (odds * truth).sum(0) / (odds.sum(0) + truth.sum(0) + 1)
        loss = F.cross_entropy(logits, labels) + 1 - dice.mean()
        update(loss)
        return loss

    return step


def hybrid(rng):
    """Convolutions, then attention inside shifted windows, on mixed-up images of changing size."""
    stem = nn.Sequential(stage(3, 16, 2), Separable(16, 48, 3, 2), Separable(48, 96, 3, 2))
    blocks, norm, head = [Encoder(96, 4) for _ in range(3)], nn.LayerNorm(96), Linear(96, 100)
    update = twin.updater(seeded(Layers([stem, *blocks, norm, head])), 1e-4)

    def step():
        side = int(rng.integers(2, 6))
        images, share = tensor(rng.random((8, 3, 32 * side, 32 * side), np.float32)), rng.random()
        x = stem(share * images + (1 - share) * images.flip([0])).permute([0, 2, 3, 1])
        for block in blocks:
            x = fw.roll(x, (2, 2), (1, 2)).reshape([8, side, 4, side, 4, 96])
            x = block(x.permute([0, 1, 3, 2, 4, 5]).reshape([-1, 16, 96]))
            x = x.reshape([8, side, side, 4, 4, 96]).permute([0, 1, 3, 2, 4, 5])
            x = x.reshape([8, 4 * side, 4 * side, 96])
        truth = F.one_hot(tensor(rng.integers(0, 100, 8)), 100).to(fw.float32) * 0.9 + 0.001
        truth = share * truth + (1 - share) * truth.flip([0])
        loss = -(truth * F.log_softmax(head(norm(x).mean([1, 2])), -1)).sum(-1).mean()
        update(loss)
        return loss

    return step


def messages(rng):
    """Attention along the edges of a batch of graphs, whose numbers of nodes and edges change."""
    first, head = Linear(16, 64), Linear(64, 1)
    rounds = [
        Layers([Linear(128, 64), Linear(64, 1), Linear(128, 64), nn.LayerNorm(64)])
        for _ in range(3)
    ]
    update = twin.updater(seeded(Layers([first, *rounds, head])), 1e-4)

    def summed(rows, index, count):
        return twin.add_rows(fw.zeros([count, rows.shape[1]]), index, rows)

    def step():
        nodes = int(rng.integers(500, 1500))
        source, target = (tensor(each) for each in rng.integers(0, nodes, (2, 4 * nodes)))
        x = first(tensor(rng.standard_normal((nodes, 16), np.float32)))
        for message, score, combine, norm in rounds:
            sent = F.silu(message(fw.concat([x[source], x[target]], -1)))
            weight = fw.tanh(score(sent)).exp()
            heard = summed(sent * weight, target, nodes) / (summed(weight, target, nodes) + 1e-6)
            x = norm(x + F.relu(combine(fw.concat([x, heard], -1))))
        pooled = summed(x, tensor(np.sort(rng.integers(0, 32, nodes))), 32) / 30
        loss = F.mse_loss(head(pooled), tensor(rng.standard_normal((32, 1), np.float32)))
        update(loss)
        return loss

    return step


def policy(rng):
    """An actor-critic that acts on one observation at a time, and learns after each episode."""
    body = nn.Sequential(Linear(8, 64), nn.Tanh(), Linear(64, 64), nn.Tanh())
    actor, critic = Linear(64, 4), Linear(64, 1)
    update = twin.updater(seeded(Layers([body, actor, critic])), 1e-4)

    def step():
        chosen, values, entropy, rewards = [], [], 0, []
        for _ in range(rng.integers(20, 60)):
            hidden = body(tensor(rng.standard_normal((1, 8), np.float32)))
            logs = F.log_softmax(actor(hidden), -1)
            action = (logs.detach() + tensor(rng.gumbel(size=4).astype("float32"))).argmax(-1)
            chosen.append(twin.take(logs, action.unsqueeze(-1), 1))
            values.append(critic(hidden))
            entropy = entropy - (logs.exp() * logs).sum()
            rewards.append(0.1 * action.item())
        returns = tensor(np.cumsum(rewards[::-1], dtype="float32")[::-1].copy())
        values = fw.concat(values).squeeze(-1)
        gain = returns - values.detach()
        gain = (gain - gain.mean()) / (gain.std() + 1e-8)
        loss = F.smooth_l1_loss(values, returns) - (fw.concat(chosen).flatten() * gain).mean()
        loss = loss - 0.001 * entropy
        update(loss)
        return loss

    return step


def physics(rng):
    """Burgers' equation, by a network's own derivatives at points that are drawn for each step."""
    hidden = [part for _ in range(3) for part in (Linear(48, 48), nn.Tanh())]
    model = seeded(nn.Sequential(Linear(2, 48), nn.Tanh(), *hidden, Linear(48, 1)))
    update = twin.updater(model, 1e-4)

    def points(count):
        return twin.tracked(tensor(rng.uniform(-1, 1, (count, 1)).astype("float32")))

    def slope(u, x):
        return fw.autograd.grad(u.sum(), x, create_graph=True)[0]

    def step():
        count = int(rng.integers(400, 800))
        x, t, start = points(count), points(count), points(64)
        u = model(fw.concat([x, t], 1))
        ux = slope(u, x)
        residual = slope(u, t) + u * ux - 0.01 / np.pi * slope(ux, x)
        initial = model(fw.concat([start, fw.zeros_like(start)], 1)) + fw.sin(np.pi * start)
        loss = residual.square().mean() + initial.square().mean()
        update(loss)
        return loss

    return step


if __name__ == "__main__":
    steps = {segment: 40, hybrid: 40, messages: 100, policy: 200, physics: 300}
    twin.main({script.__name__: (script, count) for script, count in steps.items()})
