"""A small network learns four batches by heart, as a compiled step: enough for an emulated CPU."""

import paddle
from paddle import nn

if __name__ == "__main__":
    paddle.seed(0)
    model = nn.Sequential(
        nn.Conv2D(1, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)
    )
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())

    @paddle.jit.to_static(full_graph=True)
    def step(x, y):
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    batches = [(paddle.randn([8, 1, 8, 8]), paddle.randint(4, shape=[8])) for _ in range(4)]
    losses = [float(step(*batch)) for batch in batches * 15]
    print(f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f}.")
    assert losses[-1] < losses[0] / 20
