"""A back end sees all of a training step: nothing is computed behind the primitives' back."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock._core.state import called, using
from oarlock._ir.reference import REFERENCE

nn = paddle.nn


class Recorder:
    defers, compiling_host, recall = False, None, staticmethod(called)
    literal = read = staticmethod(np.asarray)

    def __init__(self):
        self.calls = []

    def __getattr__(self, method):
        def call(primitive, operands, params):
            results = getattr(REFERENCE, method)(primitive, operands, params)
            self.calls.append((method, primitive, operands, params, results))
            return results

        return call

    def replay(self, replacements):
        """Run the calls again, with other arrays in place of some, and no model code."""
        current = {id(old): new for old, new in replacements}
        for method, primitive, operands, params, recorded in self.calls:
            if method == "view":
                given = current.get(id(operands), operands)
            else:
                given = [current.get(id(array), array) for array in operands]
            results = getattr(REFERENCE, method)(primitive, given, params)
            pairs = zip(recorded, results) if type(results) is tuple else [(recorded, results)]
            current.update((id(old), new) for old, new in pairs)


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.GELU(), nn.MaxPool2D(2)
        )
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
        self.lstm, self.table = nn.LSTM(4, 3), nn.Embedding(3, 3, sparse=True)

    def forward(self, images, labels):
        tokens = self.features(images).flatten(2).transpose([0, 2, 1]).clone()
        tokens[:, 0] = tokens[:, 1] * 2
        scores = self.lstm(self.encoder(tokens))[0][:, -1] + self.table(labels)
        return nn.functional.cross_entropy(scores, labels)


@pytest.mark.parametrize(
    "kind", [paddle.optimizer.SGD, paddle.optimizer.Momentum, paddle.optimizer.AdamW]
)
def test_replaying_what_a_back_end_saw_trains_the_model(kind):
    rng = np.random.default_rng(0)
    batches = [(rng.standard_normal((5, 2, 6, 6), "f"), rng.integers(0, 3, 5)) for _ in range(3)]

    def train(replays):
        paddle.seed(0)
        model, recorder = Model(), Recorder()
        optimizer = kind(0.1, parameters=model.parameters())
        for backend, batch in zip([REFERENCE, recorder, REFERENCE], batches[: 3 - replays]):
            inputs = list(map(paddle.to_tensor, batch))
            with using(backend):
                model(*inputs).backward()
                optimizer.step()
                optimizer.clear_grad()
        if replays:
            recorder.replay(zip((x._array() for x in inputs), batches[2]))
        return [parameter.numpy() for parameter in model.parameters()]

    for replayed, eager in zip(train(replays=True), train(replays=False), strict=True):
        np.testing.assert_array_equal(replayed, eager)
