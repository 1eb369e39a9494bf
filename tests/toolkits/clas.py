"""PaddleClas: PP-LCNet at length, and other families briefly."""

import json
import re

from stages import TWO_RANKS, N, Stage, exists, pictures, serve, write

CHECKOUT = "PaddleClas"  # At d178931fca432204e6b7422bac4f92e09ff22fa4.

# A network, and the side of its images.
FAMILIES = {
    "resnet": ("ResNet18_vd", 64),
    "mobilenet": ("MobileNetV3_small_x0_35", 64),
    "efficientnet": ("EfficientNetB0", 224),
    "deit": ("DeiT_tiny_patch16_224", 224),
}


def stages(repo, data):
    names = write(data / "list.txt", "".join(f"{n} {k}\n" for n, k, _ in pictures(data, 64)))

    def tool(name, *items):
        loaders = [
            f"DataLoader.{part}.{item}"
            for part in ("Train", "Eval")
            for item in (
                f"dataset.image_root={data}",
                f"dataset.cls_label_path={names}",
                "sampler.batch_size=8",
                "loader.num_workers=0",
            )
        ]
        options = [
            "Global.device=cpu",
            "Global.seed=1",
            "Global.print_batch_step=1",
            "Global.epochs=20",
            "Global.output_dir=more",
            "Global.eval_interval=20",
            "Global.save_interval=20",
            "Arch.class_num=5",
            "Optimizer.lr.learning_rate=0.02",
            "DataLoader.Train.dataset.transform_ops.1.RandCropImage.size=64",
            "DataLoader.Eval.dataset.transform_ops.1.ResizeImage.resize_short=64",
            "DataLoader.Eval.dataset.transform_ops.2.CropImage.size=64",
            "Infer.transforms.1.ResizeImage.resize_short=64",
            "Infer.transforms.2.CropImage.size=64",
            "Global.image_shape=[3,64,64]",
            "Optimizer.lr.eta_min=0.005",
            *loaders,
            *items,
        ]
        if not any(item.startswith("Arch.name") for item in items):
            options.insert(8, "Arch.dropout_prob=0.0")
        config = repo / "ppcls/configs/ImageNet/PPLCNet/PPLCNet_x0_25.yaml"
        return [repo / f"tools/{name}.py", "-c", config, *(p for o in options for p in ("-o", o))]

    weights, losses = "Global.pretrained_model=@/out/latest", f"Iter: .*lr\\S* {N}.* loss: {N}"
    resume = ["Global.checkpoints=@/out/latest", "Global.epochs=21"]

    def scores(_, log):
        return [json.loads(row) for row in re.findall(r"'scores': (\[.*?\])", log)]

    def family(name, network, side):
        size = [f"Global.image_shape=[3,{side},{side}]"] + [
            f"DataLoader.{part}={side}"
            for part in (
                "Train.dataset.transform_ops.1.RandCropImage.size",
                "Eval.dataset.transform_ops.1.ResizeImage.resize_short",
                "Eval.dataset.transform_ops.2.CropImage.size",
            )
        ]
        own = [f"Arch.name={network}", "Global.epochs=1", "Optimizer.lr.warmup_epoch=0", *size]
        trained = [*own, f"Global.pretrained_model=@/{name}/latest"]
        return [
            Stage(f"{name} train", tool("train", *own, f"Global.output_dir={name}"), losses),
            Stage(f"{name} evaluate", tool("eval", *trained), f"Avg.* loss: {N}, top1: {N}", 0.002),
            Stage(
                f"{name} export",
                tool("export_model", *trained, f"Global.save_inference_dir={name}"),
                exists(f"{name}/inference.json"),
            ),
            serve(f"@/{name}/inference", 2, 3, side, side, name=f"{name} serve"),
        ]

    (data / "paddleclas").symlink_to(repo)  # The deployment script wants the toolkit installed.
    deployed = [
        f"Global.infer_imgs={data / '0.png'}",
        "Global.inference_model_dir=export",
        "Global.use_gpu=False",
        "Global.enable_benchmark=False",
        "PostProcess.Topk.class_id_map_file=None",
        "PreProcess.transform_ops.0.ResizeImage.resize_short=64",
        "PreProcess.transform_ops.1.CropImage.size=64",
    ]
    deploy = [
        repo / "deploy/python/predict_cls.py",
        "-c",
        repo / "deploy/configs/inference_cls.yaml",
        *(p for o in deployed for p in ("-o", o)),
    ]
    return [
        Stage(
            "train",
            tool("train", "Global.output_dir=out", "DataLoader.Train.loader.num_workers=1"),
            losses,
        ),
        Stage("resume", tool("train", *resume), losses, 0.01, "own"),
        Stage("amp", tool("train", *resume, "AMP.use_amp=True"), losses, 0.05),
        Stage("to_static", tool("train", *resume, "Global.to_static=True"), losses, 0.01),
        Stage("evaluate", tool("eval", weights), f"Avg.* loss: {N}, top1: {N}", 0.002, "own"),
        Stage("predict", tool("infer", weights, f"Infer.infer_imgs={data}"), scores, 0.002),
        Stage(
            "export",
            tool("export_model", weights, "Global.save_inference_dir=export"),
            exists("export/inference.json"),
        ),
        serve("@/export/inference", 4, 3, 64, 64),
        Stage("deploy", deploy, rf"score\(s\): \[{N}", like="predict"),
        Stage("two ranks", [*TWO_RANKS, *tool("train", *resume)], losses, like="resume"),
        *(stage for name, row in FAMILIES.items() for stage in family(name, *row)),
    ]
