"""PaddleDetection: PicoDet at length, and other families briefly."""

import json
import re

from stages import TWO_RANKS, N, Stage, exists, pictures, serve, write

CHECKOUT = "PaddleDetection"  # At 666f597fd00d3157e84dd9fb2dd3f40bf9918ebc.

_NORMALIZE = {"NormalizeImage": {"mean": [0.5] * 3, "std": [0.25] * 3, "is_scale": True}}
_YOLO_TARGETS = {
    "anchor_masks": [[3, 4, 5], [0, 1, 2]],
    "anchors": [[10, 14], [23, 27], [37, 58], [81, 82], [135, 169], [344, 319]],
    "downsample_ratios": [32, 16],
}
_PERMUTE = {"Permute": {}}
_CENTRED = [{"NormalizeBox": {}}, {"BboxXYXY2XYWH": {}}, _PERMUTE]

# A configuration, the transforms of its batches in training, and changes that make it smaller.
FAMILIES = {
    "rcnn": (
        "faster_rcnn/faster_rcnn_r34_fpn_1x_coco",
        [_PERMUTE, {"PadBatch": {"pad_to_stride": 32}}],
        {
            "ResNet": {"depth": 18, "freeze_norm": False},
            "FPN": {"out_channel": 32},
            "TwoFCHead": {"out_channel": 64},
            "BBoxAssigner": {"batch_size_per_im": 32},
            "RPNHead": {"test_proposal": {"post_nms_top_n": 50}},
        },
    ),
    "rtdetr": (
        "rtdetr/rtdetr_r18vd_6x_coco",
        _CENTRED,
        {
            "RTDETRTransformer": {"num_queries": 50, "num_decoder_layers": 2, "num_denoising": 8},
            "DETRPostProcess": {"num_top_queries": 50},
        },
    ),
    "ppyoloe": (
        "ppyoloe/ppyoloe_plus_crn_s_80e_coco",
        [_PERMUTE, {"PadGT": {}}],
        # Its head starts at zero. Without large steps, every score stays at the threshold.
        {
            "LearningRate": {
                "base_lr": 0.02,
                "schedulers": [{"name": "CosineDecay", "max_epochs": 9, "use_warmup": False}],
            }
        },
    ),
    "ppyolo": (
        "ppyolo/ppyolo_r18vd_coco",
        [
            _CENTRED[0],
            {"PadBox": {"num_max_boxes": 4}},
            *_CENTRED[1:],
            {"Gt2YoloTarget": _YOLO_TARGETS},
        ],
        {},
    ),
}


def predicting(repo, data, config, weights):
    """It draws no boxes, which would download a font."""
    files = ["--infer_img", data / "0.png", "--output_dir", "seen"]
    results = ["--visualize", False, "--save_results", True]
    return [repo / "tools/infer.py", *config, *files, *results, *weights]


def coco(data, side, count):
    """Writes a data set, and returns the settings that say where it is."""
    rows = list(enumerate(pictures(data, side, count), 1))
    write(
        data / "coco.json",
        {
            "info": {},
            "categories": [{"id": k + 1, "name": f"c{k}"} for k in range(5)],
            "images": [
                {"id": i, "file_name": n, "width": side, "height": side} for i, (n, _, _) in rows
            ],
            "annotations": [
                {
                    "id": i,
                    "image_id": i,
                    "category_id": k + 1,
                    "bbox": b,
                    "area": b[2] * b[3],
                    "iscrowd": 0,
                }
                for i, (_, k, b) in rows
            ],
        },
    )
    return {"dataset_dir": str(data), "anno_path": "coco.json"}


def transforms(side):
    resize = {"target_size": [side, side], "keep_ratio": False, "interp": 2}
    return [{"Decode": {}}, {"Resize": resize}, _NORMALIZE, _PERMUTE]


def stages(repo, data):
    where, steps = coco(data, 192, 8), transforms(192)
    config = [
        "-c",
        write(
            data / "pico.yml",
            {
                "_BASE_": [str(repo / "configs/picodet/picodet_xs_320_coco_lcnet.yml")],
                "pretrain_weights": "",
                "use_gpu": False,
                "num_classes": 5,
                "epoch": 15,
                "snapshot_epoch": 100,
                "log_iter": 1,
                "worker_num": 0,
                "eval_size": [192, 192],
                "TestDataset": where,
                "TrainDataset": dict(where, image_dir=""),
                "EvalDataset": dict(where, image_dir=""),
                "TrainReader": {
                    "batch_size": 4,
                    "sample_transforms": steps,
                    "batch_transforms": [{"PadGT": {}}],
                },
                "EvalReader": {"batch_size": 4, "sample_transforms": steps},
                "TestReader": {
                    "inputs_def": {"image_shape": [1, 3, 192, 192]},
                    "sample_transforms": steps,
                },
                "PicoHeadV2": {"static_assigner_epoch": 14},
                "LearningRate": {
                    "base_lr": 0.02,
                    "schedulers": [
                        {"name": "CosineDecay", "max_epochs": 30},
                        {"name": "LinearWarmup", "steps": 4},
                    ],
                },
            },
        ),
    ]
    train = [repo / "tools/train.py", *config, "--enable_ce", True]
    weights, losses = ["-o", "weights=@/out/model_final"], f"learning_rate: {N}.* loss: {N}"

    def best(path):  # The five best scores, the best box, and the mean precision if it is logged.
        def read(folder, log):
            boxes = sorted(json.loads((folder / path).read_text()), key=lambda box: -box["score"])
            precision = re.findall(f"Average Precision.*= {N}", log)[:1]
            scores = [box["score"] for box in boxes[:5]]
            is_tied = scores[0] - scores[1] < 1e-6  # Then rounding decides which boxes are kept.
            return scores if is_tied else [*scores, *boxes[0]["bbox"], *precision]

        return read

    def printed(_, log):  # The script's --save_results fails on any framework.
        found = re.findall(rf"confidence:{N}, left_top:\[{N},{N}\],right_bottom:\[{N},{N}", log)
        boxes = sorted(([*map(float, row)] for row in found), reverse=True)
        _, left, top, right, bottom = boxes[0]
        return [*(box[0] for box in boxes[:5]), left, top, right - left, bottom - top]

    def family(name, base, batch_transforms, changes):
        reader = {"batch_size": 4, "sample_transforms": transforms(128)}
        own = [
            "-c",
            write(
                data / f"{name}.yml",
                dict(
                    _BASE_=[str(repo / f"configs/{base}.yml")],
                    pretrain_weights="",
                    use_gpu=False,
                    num_classes=5,
                    epoch=1,
                    log_iter=1,
                    worker_num=0,
                    eval_size=[128, 128],
                    use_ema=False,
                    TestDataset=where,
                    TrainDataset=dict(where, image_dir=""),
                    EvalDataset=dict(where, image_dir=""),
                    TrainReader=dict(
                        reader,
                        sample_transforms=transforms(128)[:-1],
                        batch_transforms=batch_transforms,
                        mixup_epoch=-1,
                    ),
                    EvalReader=reader,
                    TestReader={
                        "inputs_def": {"image_shape": [3, 128, 128]},
                        "sample_transforms": transforms(128),
                    },
                    **changes,
                ),
            ),
        ]
        trained = ["-o", f"weights=@/{name}/model_final"]
        export = [repo / "tools/export_model.py", *own, "--output_dir", "export", *trained]
        learn = Stage(
            f"{name} train", [train[0], *own, *train[3:], "-o", f"save_dir={name}"], losses
        )
        save = Stage(f"{name} export", export, exists(f"export/{name}/model.json"))
        if name != "ppyolo":
            return [
                learn,
                save,
                serve(f"@/export/{name}/model", 1, 3, 128, 128, name=f"{name} serve"),
            ]
        # Paddle 3.3.1 cannot export its `LayerHelper`, so our export is held to eager mode.
        predict = predicting(repo, data, own, trained)
        deploy = [
            repo / "deploy/python/infer.py",
            "--model_dir",
            f"export/{name}",
            "--image_file",
            data / "0.png",
            "--output_dir",
            "seen",
            "--threshold",
            0.01,
        ]
        return [
            learn,
            Stage(f"{name} predict", predict, lambda *x: best("seen/bbox.json")(*x)[:5], 0.005),
            save._replace(like=learn.name),
            Stage(
                f"{name} deploy", deploy, lambda *x: printed(*x)[:5], 0.005, like=f"{name} predict"
            ),
        ]

    resume = [*train, "-r", "@/out/model_final", "-o", "epoch=16", "save_dir=more"]
    deploy = [
        repo / "deploy/python/infer.py",
        "--model_dir",
        "export/pico",
        "--image_file",
        data / "0.png",
        "--output_dir",
        "seen",
        "--threshold",
        0.3,
    ]
    return [
        Stage("train", [*train, "-o", "save_dir=out", "worker_num=1"], losses),
        Stage("resume", resume, losses, 0.01, "own"),
        Stage(
            "evaluate", [repo / "tools/eval.py", *config, *weights], best("bbox.json"), 0.005, "own"
        ),
        Stage(
            "predict",
            predicting(repo, data, config, weights),
            best("seen/bbox.json"),
            0.005,
        ),
        Stage(
            "export",
            [repo / "tools/export_model.py", *config, "--output_dir", "export", *weights],
            exists("export/pico/model.json"),
        ),
        serve("@/export/pico/model", 1, 3, 192, 192),
        Stage("deploy", deploy, printed, 0.005, like="predict"),
        Stage("amp", [*resume, "--amp"], losses, 0.05, like="resume"),
        Stage("two ranks", [*TWO_RANKS, *resume], losses, like="resume"),
        *(stage for name, row in FAMILIES.items() for stage in family(name, *row)),
    ]
