"""PaddleOCR: the mobile networks of PP-OCRv4, for detection and for recognition."""

import json
import re

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from stages import N, Stage, exists, serve, write

CHECKOUT = "PaddleOCR"  # Only ppocr/ and tools/ are read, as of release 2.10.
SCORES = "precision|recall|hmean|acc|norm_edit_dis"


def step(name, **settings):
    return {name: settings or None}


def keep(keys):
    return step("KeepKeys", keep_keys=keys.split())


DECODE = step("DecodeImage", img_mode="BGR", channel_first=False)
NORMALIZE = [
    step("NormalizeImage", scale=1 / 255, order="hwc"),  # Its defaults, as in deployment.
    step("ToCHWImage"),
]
LINE = [DECODE, step("MultiLabelEncode", gtc_encode="NRTRLabelEncode")]
LINE += [step("RecResizeImg", image_shape=[3, 48, 320])]
LINE += [keep("image label_ctc label_gtc length valid_ratio")]
PAGE = [DECODE, step("DetLabelEncode")]
MAPS = [step("MakeBorderMap"), step("MakeShrinkMap"), *NORMALIZE]

DETECTION = {
    "Architecture": {
        "model_type": "det",
        "algorithm": "DB",
        "Backbone": {"name": "PPLCNetV3", "scale": 0.75, "det": True},
        "Neck": {"name": "RSEFPN", "out_channels": 96, "shortcut": True},
        "Head": {"name": "DBHead", "k": 50},
    },
    "Loss": {"name": "DBLoss", "alpha": 5, "beta": 10},
    "PostProcess": {"name": "DBPostProcess", "box_thresh": 0.3, "unclip_ratio": 1.5},
    "Metric": {"name": "DetMetric"},
    "Train": [*PAGE, *MAPS, keep("image threshold_map threshold_mask shrink_map shrink_mask")],
    "Eval": [
        *PAGE,
        step("DetResizeForTest", limit_side_len=96, limit_type="max"),
        *NORMALIZE,
        keep("image shape polys ignore_tags"),
    ],
}
NECK = {"name": "svtr", "dims": 120, "depth": 2, "kernel_size": [1, 3], "use_guide": True}
NECK |= {"drop_rate": 0, "attn_drop_rate": 0}
RECOGNITION = {
    "Architecture": {
        "model_type": "rec",
        "algorithm": "SVTR_LCNet",
        "Backbone": {"name": "PPLCNetV3", "scale": 0.95},
        "Head": {
            "name": "MultiHead",
            "head_list": [
                step("CTCHead", Neck=NECK, Head={"fc_decay": 1e-4}),
                step("NRTRHead", nrtr_dim=384, max_text_length=25),
            ],
        },
    },
    "Loss": {"name": "MultiLoss", "loss_config_list": [step("CTCLoss"), step("NRTRLoss")]},
    "PostProcess": {"name": "CTCLabelDecode"},
    "Metric": {"name": "RecMetric"},
    "Train": LINE,
    "Eval": LINE,
}
TASKS = {"det": DETECTION, "rec": RECOGNITION}


def draw(data, side):
    """Four pages with one number each, and the same numbers as lines. Returns their labels."""
    random, font = np.random.default_rng(0), ImageFont.load_default(28)
    labels = {"det": [], "rec": []}
    for i in range(4):
        text, corner = str(random.integers(100, 1000)), random.integers(4, 40, 2).tolist()
        pen = ImageDraw.Draw(page := Image.new("RGB", (side, side), "white"))
        pen.text(corner, text, "black", font)
        left, top, right, bottom = box = pen.textbbox(corner, text, font)
        page.save(data / f"det{i}.png")
        page.crop(box).save(data / f"rec{i}.png")
        points = [[left, top], [right, top], [right, bottom], [left, bottom]]
        words = json.dumps([{"transcription": text, "points": points}])
        labels["det"].append(f"det{i}.png\t{words}\n")
        labels["rec"].append(f"rec{i}.png\t{text}\n")
    return labels


def configure(data, name, labels, batch, steps, epochs):
    """Writes the configuration of "det" or "rec". An epoch has `steps` batches."""
    settings = TASKS[name]

    def part(mode, size, count):
        listed = write(data / f"{name}{mode}.txt", "".join((labels[name] * count)[:count]))
        dataset = {"name": "SimpleDataSet", "data_dir": str(data), "transforms": settings[mode]}
        loader = {"shuffle": False, "drop_last": False}
        loader |= {"batch_size_per_card": size, "num_workers": 0}
        return {mode: {"dataset": dataset | {"label_file_list": [str(listed)]}, "loader": loader}}

    common = {
        "use_gpu": False,
        "epoch_num": epochs,
        "log_smooth_window": 1,
        "print_batch_step": 1,
        "save_model_dir": "more",
        "save_epoch_step": 1000,
        "eval_batch_step": [0, steps * epochs],
        "cal_metric_during_train": name == "rec",
        "character_dict_path": str(write(data / "digits.txt", "\n".join("0123456789"))),
        "max_text_length": 25,
        "use_space_char": True,
        "infer_img": str(data / f"{name}0.png"),
        "save_res_path": "seen/results.txt",
        "save_inference_dir": name,
    }
    optimizer = {
        "name": "Adam",
        "lr": {"name": "Const", "learning_rate": 0.002},
        "regularizer": {"name": "L2", "factor": 1e-4},
    }
    settings = settings | part("Train", batch, batch * steps) | part("Eval", 1, 4)
    return write(data / f"{name}.yml", settings | {"Global": common, "Optimizer": optimizer})


def task(repo, data, name, labels, epochs):
    config, image = configure(data, name, labels, 4, 3, epochs), data / f"{name}0.png"

    def tool(script, *options):
        return [repo / f"tools/{script}.py", "-c", config, "-o", *options]

    weights, losses = f"Global.pretrained_model=@/{name}/latest", f"lr: {N},.*? loss: {N}"
    resume = tool("train", f"Global.checkpoints=@/{name}/latest", f"Global.epoch_num={epochs + 1}")
    train = tool("train", f"Global.save_model_dir={name}", "Train.loader.num_workers=1")
    shape = [3, 96, 96] if name == "det" else [3, 48, 320]
    deploy = [repo / f"tools/infer/predict_{name}.py", "--image_dir", image, "--use_gpu", False]
    deploy += [f"--{name}_model_dir", f"{name}/old", "--rec_char_dict_path", data / "digits.txt"]
    deploy += ["--draw_img_save_dir", "seen", "--det_limit_side_len", 96]
    deploy += ["--det_db_box_thresh", 0.3]

    def first_ctc(_, log):  # The other head's dropout cannot be turned off, and guides the rest.
        return re.findall(f"CTCLoss: {N}", log)[:1]

    def found(folder, log):  # The corners of the boxes, or the digits and their score.
        text = re.findall(r"(?:det0.png\t|result: |Predicts of .*png:)(.*)", log)
        text = text or [(folder / "seen/results.txt").read_text().partition("\t")[2]]
        return re.findall(N, text[0])

    return [
        Stage(f"{name} train", train, losses),
        Stage(f"{name} resume", resume, first_ctc if name == "rec" else losses, 0.01, "own"),
        Stage(f"{name} evaluate", tool("eval", weights), f"INFO: (?:{SCORES}):{N}", 0.002),
        Stage(f"{name} predict", tool(f"infer_{name}", weights), found, 0.002),
        Stage(
            f"{name} export",
            tool("export_model", weights, "Global.export_with_pir=True"),
            exists(f"{name}/inference.json"),
        ),
        serve(f"@/{name}/inference", 2, *shape, name=f"{name} serve"),
        Stage(
            f"{name} old export",
            tool("export_model", weights, f"Global.save_inference_dir={name}/old"),
            exists(f"{name}/old/inference.pdmodel"),
            like=f"{name} export",
        ),
        Stage(f"{name} deploy", deploy, found, 0.002, like=f"{name} predict"),
    ]


def stages(repo, data):
    labels = draw(data, 96)  # The detector finds no boxes until its running statistics settle.
    return [*task(repo, data, "det", labels, 16), *task(repo, data, "rec", labels, 3)]
