"""Train a small network, export it, and serve it from several threads at any image size."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import inference, nn
from paddle.static import InputSpec


def stripes(rng, count, height, width):
    """Noisy images, and whether their stripes are upright."""
    upright = rng.integers(0, 2, count)
    rows, columns = np.indices((height, width))
    images = np.sin(np.where(upright[:, None, None, None], columns, rows))
    return (images + rng.normal(0, 0.5, images.shape)).astype("float32"), upright


def train(rng):
    model = nn.Sequential(
        *(nn.Conv2D(1, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU()),
        *(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(8, 2)),
    )
    optimizer = paddle.optimizer.Adam(0.02, parameters=model.parameters())
    for _ in range(100):
        images, labels = map(paddle.to_tensor, stripes(rng, 16, 16, 16))
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
    return model


def classify(predictor, images):
    predictor.get_input_handle("image").copy_from_cpu(images)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().argmax(1)


def main():
    paddle.seed(0)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        spec = InputSpec([None, 1, None, None], "float32", "image")
        paddle.jit.save(train(rng), f"{folder}/model", [spec])
        config = inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
        predictor = inference.create_predictor(config)

    images, labels = zip(*(stripes(rng, 1, *rng.integers(16, 64, 2)) for _ in range(100)))
    with ThreadPoolExecutor(4) as pool:  # A clone is cheap, and serves one thread at a time.
        answers = list(pool.map(lambda x: classify(predictor.clone(), x), images))
    print(f"{np.mean(np.equal(answers, labels)):.0%} of 100 requests were answered rightly")


if __name__ == "__main__":
    main()
