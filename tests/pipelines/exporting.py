"""Real Paddle builds a network with random weights, and exports it as paddlex publishes them."""

import functools
import importlib
import json
import os
import re
import sys
import types
from unittest import mock

import cv2
import numpy as np
import paddle
import paddle.nn.functional as F
import yaml
from catalogue import FORMULA_TOKENS, LAYOUT_LABELS, NETWORKS, TABLE_TOKENS, page
from paddle import nn
from paddle.static import InputSpec

MOST_TOKENS = 24
UNUSED = "data.transform.atss_assigner data.transform.op_helper modeling.mot modeling.mot.utils"
MOVES_SAMPLES = r"offset|bbox_(head|embed).*layers\.2|bbox_delta|positions2D.conv_up"
GIVEN_ITS_SIZE = "DETR|RCNN|YOLOv3|CenterNet|DocLayout"
ONE_AT_A_TIME = "CenterNet|RCNN|DocLayoutV"  # Paddle cannot export or serve these for more images.


class Unwarping(nn.Layer):
    """paddlex's own `forward` methods end in NumPy, so each kind of network has one here."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        small = F.interpolate(x, self.net.upsample_size, mode="bilinear", align_corners=True)
        grid = self.net.head(paddle.concat(self.net.backbone(small), 1))
        grid = F.interpolate(grid, x.shape[2:], mode="bilinear", align_corners=True)
        return F.grid_sample(x, grid.transpose([0, 2, 3, 1]), align_corners=True)


class Classes(nn.Sequential):
    def __init__(self, net):
        top = net.avg_pool, net.last_convolution, nn.Hardswish(), nn.Dropout(0.2), net.flatten
        super().__init__(net.encoder, *top, net.head, nn.Softmax())


class Table(nn.Layer):
    """Like the published ones, it loops in the program, fills in its results and finds cells."""

    def __init__(self, net):
        super().__init__()
        self.backbone, self.head, self.width = net.backbone, net.head, net.config.hidden_size
        self.tokens = net.config.out_channels
        self.corners = nn.Sequential(nn.Linear(self.width, 8), nn.Sigmoid())

    def forward(self, x):
        features, count = self.backbone(x), x.shape[0]
        state, token = paddle.zeros([count, self.width]), paddle.zeros([count], "int32")
        scores = paddle.zeros([count, MOST_TOKENS, self.tokens])
        cells = paddle.zeros([count, MOST_TOKENS, 8])
        tokens = paddle.zeros([count, MOST_TOKENS], "int64")
        for i in range(paddle.to_tensor(MOST_TOKENS)):
            previous = F.one_hot(token, self.tokens)
            state, _ = self.head.structure_attention_cell(state, features, previous)
            step = self.head.structure_generator(state)
            token = step.argmax(1, dtype="int32")
            scores[:, i, :], cells[:, i, :], tokens[:, i] = step, self.corners(state), token
            if (tokens == self.tokens - 1).any(-1).all():
                break
        return cells[:, : i + 1], F.softmax(scores[:, : i + 1])


class Formula(nn.Layer):
    """Like the published ones, it loops in the program, over keys and values that start empty.

    Its last logits are a second result, since equal tokens would hide an error.
    """

    def __init__(self, net):
        super().__init__()
        self.encoder, self.decoder, self.head = net.model.encoder, net.model.decoder, net.lm_head

    def forward(self, x):
        features, count, decoder = self.encoder(x.tile([1, 3, 1, 1])), x.shape[0], self.decoder
        tokens, going = paddle.zeros([count, 1], "int64"), paddle.ones([count], "int64")
        logits, place, past = paddle.zeros([count, len(FORMULA_TOKENS)]), paddle.full([], 0), []
        for layer in decoder.layers:
            empty = paddle.zeros([count, layer.self_attn.num_heads, 0, layer.self_attn.head_dim])
            paddle.jit.api.set_dynamic_shape(empty, [-1, -1, -1, -1])
            past.append((empty, empty))
        paddle.jit.api.set_dynamic_shape(tokens, [-1, -1])
        while place < MOST_TOKENS:
            position = decoder.embed_positions(place.astype("int64").reshape([1, 1]))
            last = tokens[:, -1].reshape([-1, 1])
            state = decoder.layernorm_embedding(decoder.embed_tokens(last) + position)
            state, past = self.decode(state, features, past)
            logits = self.head(decoder.layer_norm(state))[:, -1]
            token = logits.argmax(-1) * going + (1 - going)
            tokens = paddle.concat([tokens, token.unsqueeze(1)], -1)
            going = going & ~(token == 2).cast("int64")
            if (paddle.cumsum((tokens == 2).cast("int64"), 1)[:, -1] >= 1).all():
                break
            place += 1
        return tokens, logits

    def decode(self, state, features, past):
        present = []
        for layer, (keys, values) in zip(self.decoder.layers, past):
            cache = {"self_k": keys, "self_v": values}
            state = layer(state, encoder_hidden_states=features, cache=cache)
            present.append((cache["self_k"], cache["self_v"]))
        return state, present


class Layout(nn.Layer):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, inputs):
        return self.net([inputs["im_shape"], inputs["image"], inputs["scale_factor"]])


def transposed(x, perm):
    """paddlex leaves out the last axis. Eager Paddle allows that, but its predictor fails."""
    return paddle.transpose(x, [*perm, *range(len(perm), x.ndim)])


class Unsized(nn.Layer):
    """A detector that asks for the image's size and does not use it, which Paddle cannot export."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, inputs):
        image, scale = inputs["image"], inputs["scale_factor"]
        return self.net({"image": image, "scale_factor": scale, "im_shape": None})


def definitions(name, detection):
    """Of PaddleDetection, only the networks are imported. Its readers need NumPy 1."""
    if (kind := NETWORKS[name].kind) != "ppdet":
        return importlib.import_module(f"paddlex.inference.models.{kind}.modeling")
    if "ppdet" not in sys.modules:
        sys.modules["ppdet"] = types.ModuleType("ppdet")
        sys.modules["ppdet"].__path__ = [str(detection / "ppdet")]
        for unused in UNUSED.split():
            sys.modules[f"ppdet.{unused}"] = mock.MagicMock(__all__=[])
        importlib.import_module("ppdet.modeling")
        yaml.add_multi_constructor("!", lambda *args: None, yaml.Loader)  # Data sets, schedules.
    return importlib.import_module("ppdet.core.workspace")


def built(name, detection):
    network, module = NETWORKS[name], definitions(name, detection)
    if network.kind == "ppdet":
        config = module.load_config(f"{detection}/configs/{network.source}.yml")
        size = list(network.size) if network.size[0] else None
        module.merge_config({**network.settings, "num_classes": len(LAYOUT_LABELS)})
        config.update(eval_size=size, norm_type="bn")
        net = module.create(config.architecture)
        return Unsized(net) if config.architecture == "YOLOX" else net
    cls = getattr(module, network.source)
    net = cls(cls.config_class(**json.loads(json.dumps(network.settings))))
    if network.kind.startswith("text"):
        return nn.Sequential(net.model, net.head)
    wrappers = {"image_unwarping": Unwarping, "image_classification": Classes}
    wrappers |= {"table_structure_recognition": Table, "formula_recognition": Formula}
    return wrappers.get(network.kind, Layout)(net)


def requests_for(name, network):
    """The page, and then two others together, at another size if the network takes one."""
    for seeds, usual in [([0], (192, 256)), ([1, 2], (160, 224))]:
        height, width = (given or size for given, size in zip(network.size, usual))
        seeds = seeds[:1] if re.search(ONE_AT_A_TIME, name) else seeds
        images = [cv2.resize(page(seed), (width, height)) for seed in seeds]
        if network.kind == "image_unwarping":  # A sharp edge magnifies the rounding of a place.
            images = [cv2.GaussianBlur(image, (0, 0), 6) for image in images]
        x = np.stack(images).transpose(0, 3, 1, 2).astype("f") / 127.5 - 1
        if network.kind not in ("ppdet", "object_detection"):
            yield {"x": x[:, :1] if network.kind == "formula_recognition" else x}
            continue
        sizes = np.array([[height, width]] * len(seeds), "f")
        request = {"image": x[:, ::-1].copy(), "scale_factor": sizes / np.float32([192, 256])}
        yield {"im_shape": sizes} | request if re.search(GIVEN_ITS_SIZE, name) else request


def randomise(net, rng):
    """Draw every weight, and return hooks by which one pass scales each layer to its input.

    A random network with true statistics is chaotic: one bit of its input moves its result by 1e-3.
    So norms centre only halfway, and shift most values to where activations are straight.
    """

    def set_statistics(layer, inputs):
        x = np.moveaxis(inputs[0].numpy(), 1, 0).reshape(len(layer._mean), -1)
        squares = (x**2).mean(1)
        layer._mean.set_value(x.mean(1) / 2)
        layer._variance.set_value((squares + squares.mean() + 1e-6) / 12)

    def rescale(layer, inputs, y):
        if layer in seen or not y.size or not (spread := float(y.numpy().std())) > 0:
            return y
        seen.add(layer)
        for value in layer.parameters():
            value.set_value(value * (0.7 / spread))
        return y * (0.7 / spread)

    hooks, seen = [], set()
    for key, value in net.named_parameters():
        if key.endswith(("_mean", "_variance")) or "proj_conv" in key:  # That holds box lengths.
            continue
        if value.ndim > 1:
            inputs = value.shape[0] if value.ndim == 2 else np.prod(value.shape[1:])
            drawn = rng.standard_normal(value.shape, "f") / np.sqrt(inputs)
            drawn *= 0.03 if re.search(MOVES_SAMPLES, key) else 1
        else:  # No scale stays at one, and no shift at zero.
            drawn = rng.uniform(-0.1, 0.1, value.shape) + (0.05 if "bias" in key else 1)
        value.set_value(np.asarray(drawn, "f"))
    for key, layer in net.named_sublayers():
        if hasattr(layer, "_variance"):
            layer.bias.set_value(layer.bias + 1.5)
            hooks.append(layer.register_forward_pre_hook(set_statistics))
        elif isinstance(layer, (nn.Conv2D, nn.Linear)) and not re.search(
            f"proj_conv|{MOVES_SAMPLES}", key
        ):
            hooks.append(layer.register_forward_post_hook(rescale))
    return hooks


def thin_out(layers, run, share):
    """Make the layers that give scores say yes to only that share of places, for each class."""

    def shift(layer, inputs, y):
        axis = -1 if isinstance(layer, nn.Linear) else 1
        scores = np.moveaxis(y.numpy(), axis, 0).reshape(y.shape[axis], -1)
        gain = np.float32(2 / scores.std(1).mean())
        layer.weight.set_value(layer.weight * gain)
        bias = layer.bias.numpy() - np.quantile(scores, 1 - share, axis=1)
        layer.bias.set_value((bias * gain).astype("f"))

    hooks = [layer.register_forward_post_hook(shift) for layer in layers]
    run()
    for hook in hooks:
        hook.remove()


def make_plausible(net, network, run):
    """A few lines, regions and cells are found, so that every stage of a pipeline has work."""
    if network.kind == "text_detection":
        growing = [each for each in net.sublayers() if isinstance(each, nn.Conv2DTranspose)]
        for layer in growing:  # Or else the map is a chequerboard.
            layer.weight.set_value(layer.weight / 20 + layer.weight[:, :, :1, :1])
        last = [each for each in net.sublayers() if getattr(each, "_out_channels", 0) == 1]
        thin_out(last, run, 0.02)
    elif network.source.startswith("rtdetr"):
        thin_out([net.transformer.dec_score_head[-1]], run, 0.02)
    elif isinstance(net, Table):
        bias = net.head.structure_generator.fc2.bias
        bias.set_value(np.float32([-9, -9, -9, 1, -1]))


def description(name, network):
    """What goes in inference.yml."""
    height, width = network.size
    scaled = {"mean": [0.5] * 3, "std": [0.5] * 3}
    read = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    last = [{"NormalizeImage": scaled}, {"ToCHWImage": None}]
    if network.kind in ("ppdet", "object_detection"):
        resize = {"type": "Resize", "target_size": [height or 192, width or 256], "interp": 1}
        steps = [resize, {"type": "NormalizeImage", **scaled}, {"type": "Permute"}]
        labels = ["Region"] if "Block" in name else ["cell"] if "cell" in name else []
        return {"Preprocess": steps, "label_list": labels * len(LAYOUT_LABELS) or LAYOUT_LABELS}
    if network.kind == "text_detection":
        steps = [read, {"DetResizeForTest": None}, {"NormalizeImage": scaled | {"order": "hwc"}}]
        steps, after = [*steps, last[1]], {"name": "DBPostProcess"}
    elif network.kind == "text_recognition":
        steps = [read, {"RecResizeImg": {"image_shape": [3, 48, 320]}}]
        letters = [chr(0x4E00 + i) for i in range(6623 if "Tiny" in network.source else 18712)]
        after = {"name": "CTCLabelDecode", "character_dict": letters}
    elif network.kind == "image_classification":
        steps = [{"ResizeImage": {"size": [width, height]}}, *last]
        labels = ["0", "90", "180", "270"] if "doc" in name else ["0_degree", "180_degree"]
        labels = ["wired_table", "wireless_table"] if "table" in name else labels
        after = {"Topk": {"topk": 1, "label_list": labels}}
    elif network.kind == "table_structure_recognition":
        steps = [read, {"TableLabelEncode": {"merge_no_span_structure": True}}]
        steps += [{"ResizeTableImage": {"max_len": width}}, last[0]]
        steps += [{"PaddingTableImage": {"size": [height, width]}}, last[1]]
        after = {"character_dict": TABLE_TOKENS}
    elif network.kind == "formula_recognition":
        steps = [{"UniMERNetImgDecode": {"input_size": [height, width]}}]
        steps += [{"UniMERNetTestTransform": None}, {"LatexImageFormat": None}]
        vocabulary = {token: i for i, token in enumerate(FORMULA_TOKENS)}
        model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"}
        files = {"fast_tokenizer_file": {"model": model}}
        after = {"name": "UniMERNetDecode", "character_dict": files}
    else:
        return {}
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": after}


def export(name, models, detection):
    def run():
        tensors = {key: paddle.to_tensor(value) for key, value in requests[0].items()}
        with paddle.no_grad():
            return net(tensors.get("x", tensors))

    paddle.seed(0)
    network = NETWORKS[name]
    net, requests = built(name, detection), list(requests_for(name, network))
    net.eval()
    hooks = randomise(net, np.random.default_rng(0))
    run()
    for hook in hooks:
        hook.remove()
    make_plausible(net, network, run)
    net.deploy, paddle.pir.Value.transpose = True, transposed
    paddle.argsort = functools.partial(paddle.argsort, stable=True)  # Or ties are in any order.
    for layer in net.sublayers():
        if hasattr(layer, "convert_to_deploy"):
            layer.convert_to_deploy()
    net.eval()
    count = 1 if network.kind == "object_detection" else None
    specs = {
        key: InputSpec([count, x.shape[1], *network.size][: x.ndim], "float32", key)
        for key, x in requests[0].items()
    }
    inputs = [specs.get("x", specs)]
    static = paddle.jit.to_static(net, input_spec=inputs, full_graph=True)
    paddle.jit.save(static, str(models / name / "inference"), inputs)
    for i, request in enumerate(requests):
        np.savez(models / name / f"request{i}.npz", **request)
    for other in [*network.stands_for.split(), name]:  # The last file written marks success.
        (models / other).mkdir(exist_ok=True)
        for file in ("inference.json", "inference.pdiparams") * (other != name):
            (models / other / file).unlink(missing_ok=True)
            os.link(models / name / file, models / other / file)
        settings = {"Global": {"model_name": other}, **description(other, network)}
        (models / other / "inference.yml").write_text(yaml.safe_dump(settings))
