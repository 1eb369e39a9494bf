"""Prints a sample of a predictor's first output. It takes a prefix and an input's shape."""

import sys

import numpy as np
from paddle.inference import Config, create_predictor

config = Config(sys.argv[1] + ".json", sys.argv[1] + ".pdiparams")
config.disable_mkldnn()  # With it, Paddle 3.3.1 cannot run its own exports of some of these.
predictor = create_predictor(config)
x = np.random.default_rng(0).random([int(n) for n in sys.argv[2:]], "float32")
for name in predictor.get_input_names():
    if name == "im_shape":
        given = np.array([x.shape[2:]] * len(x), "float32")
    else:
        given = x[:, 0, 0, :2] + 1 if name == "scale_factor" else x
    predictor.get_input_handle(name).copy_from_cpu(given)
predictor.run()
y = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
if "scale_factor" in predictor.get_input_names():  # Rounding decides among boxes of equal score.
    y = np.sort(y[:, 1])[-10:]
print("RESULT", *y.shape, *y.ravel()[:: y.size // 50 | 1])
