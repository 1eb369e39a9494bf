"""PaddleSeg: PP-LiteSeg at length, and other families briefly."""

import numpy as np
from PIL import Image
from stages import TWO_RANKS, N, Stage, exists, pictures, serve, write

CHECKOUT = "PaddleSeg"  # At d7975e7cb3b9102eae4eabcef5afb81b878473aa.

# A model, and the losses of its outputs.
FAMILIES = {
    "unet": ({"type": "UNet"}, ["LovaszSoftmaxLoss"]),
    "deeplab": (
        {"type": "DeepLabV3P", "backbone": {"type": "ResNet18_vd"}, "backbone_indices": [0, 3]},
        ["CrossEntropyLoss"],
    ),
    "ocrnet": (
        {"type": "OCRNet", "backbone": {"type": "HRNet_W18_Small_V1"}, "backbone_indices": [0]},
        ["CrossEntropyLoss"] * 2,
    ),
    "segformer": (
        {"type": "SegFormer", "backbone": {"type": "MixVisionTransformer_B0"}, "embedding_dim": 32},
        ["CrossEntropyLoss"],
    ),
}


def stages(repo, data):
    names = write(data / "list.txt", "".join(f"{n} mask{n}\n" for n, _, _ in pictures(data, 64)))
    common = {
        "type": "Dataset",
        "dataset_root": str(data),
        "num_classes": 3,
        "transforms": [{"type": "Normalize"}],
    }
    settings = {
        "batch_size": 8,
        "iters": 24,
        "train_dataset": dict(common, mode="train", train_path=str(names)),
        "val_dataset": dict(common, mode="val", val_path=str(names)),
        "optimizer": {"type": "SGD", "momentum": 0.9, "weight_decay": 0.001},
        "lr_scheduler": {
            "type": "PolynomialDecay",
            "learning_rate": 0.01,
            "end_lr": 0.005,
            "power": 0.9,
        },
        "loss": {"types": [{"type": "OhemCrossEntropyLoss", "min_kept": 9000}], "coef": [1, 1, 1]},
        "model": {"type": "PPLiteSeg", "backbone": {"type": "STDC1"}},
    }
    config = ["--config", write(data / "config.yml", settings)]
    cpu, image = ["--device", "cpu"], ["--image_path", data / "0.png"]
    train = [repo / "tools/train.py", *config, *cpu, "--log_iters", 1, "--seed", 1]
    weights = [*config, "--model_path", "@/out/iter_24/model.pdparams"]

    def areas(path):  # Ten pixels are added, so that a few may differ in a class that is absent.
        return lambda f, _: 10 + np.bincount(np.ravel(Image.open(f / path)), minlength=3)

    def family(name, model, losses):
        loss = {"types": [{"type": each} for each in losses], "coef": [1] * len(losses)}
        changed = settings | {"model": model, "loss": loss, "batch_size": 2, "iters": 3}
        own = ["--config", write(data / f"{name}.yml", changed)]
        trained = [*own, "--model_path", f"@/{name}/iter_3/model.pdparams"]
        return [
            Stage(f"{name} train", [train[0], *own, *train[3:], "--save_dir", name], f"loss: {N}"),
            Stage(
                f"{name} evaluate",
                [repo / "tools/val.py", *trained, *cpu],
                f"mIoU: {N} Acc: {N}",
                0.002,
            ),
            Stage(
                f"{name} export",
                [repo / "tools/export.py", *trained, "--save_dir", name, "--output_op", "none"],
                exists(f"{name}/model.json"),
            ),
            serve(f"@/{name}/model", 1, 3, 96, 128, name=f"{name} serve"),
        ]

    resume = [*train, "--resume_model", "@/out/iter_24", "--iters", 27, "--save_dir", "more"]
    deploy = [repo / "deploy/python/infer.py", "--config", "export/deploy.yaml", *cpu, *image]
    return [
        Stage(
            "train", [*train, "--save_dir", "out", "--do_eval", "--num_workers", 1], f"loss: {N}"
        ),
        Stage("resume", resume, f"loss: {N}, lr: {N}", 0.01, "own"),
        Stage(
            "evaluate", [repo / "tools/val.py", *weights, *cpu], f"mIoU: {N} Acc: {N}", 0.002, "own"
        ),
        Stage(
            "predict",
            [repo / "tools/predict.py", *weights, *cpu, *image, "--save_dir", "seen"],
            areas("seen/pseudo_color_prediction/0.png"),
            0.01,
        ),
        Stage(
            "export",
            [repo / "tools/export.py", *weights, "--save_dir", "export", "--output_op", "softmax"],
            exists("export/model.json"),
        ),
        serve("@/export/model", 1, 3, 96, 128),
        Stage(
            "deploy",
            [*deploy, "--with_argmax", "--save_dir", "seen"],
            areas("seen/0.png"),
            0.01,
            like="predict",
        ),
        Stage("amp", [*resume, "--precision", "fp16"], f"loss: {N}, lr: {N}", 0.05, like="resume"),
        Stage("two ranks", [*TWO_RANKS, *resume, "--do_eval"], f"loss: {N}", like="resume"),
        *(stage for name, row in FAMILIES.items() for stage in family(name, *row)),
    ]
