"""Training runs of the toolkits' own models at their usual image sizes, for `check.py --time`.

Batches are smaller than the toolkits', which are meant for GPUs. Each run reads the time of a step,
and the time that it waited for its data, from the toolkit's log.
"""

import det
import ocr
from stages import N, Stage, pictures, write

STEPS = 3
TIMES = rf"batch_cost: {N}s?,? (?:reader|data)_cost: {N}"


def seg(repo, data):
    rows = pictures(data, 1024, 2)
    names = write(data / "list.txt", "".join(f"{n} mask{n}\n" for n, _, _ in rows) * STEPS)
    dataset = {
        "_inherited_": False,
        "type": "Dataset",
        "dataset_root": str(data),
        "num_classes": 19,
        "transforms": [{"type": "Resize", "target_size": [1024, 512]}, {"type": "Normalize"}],
    }
    settings = {
        "_base_": str(
            repo / "configs/pp_liteseg/pp_liteseg_stdc1_cityscapes_1024x512_scale0.5_160k.yml"
        ),
        "batch_size": 2,
        "iters": STEPS,
        "train_dataset": dict(dataset, mode="train", train_path=str(names)),
        "val_dataset": dict(dataset, mode="val", val_path=str(names)),
        "lr_scheduler": {"warmup_iters": 1},
        "model": {"backbone": {"pretrained": None}},
    }
    config = write(data / "config.yml", settings)
    command = [repo / "tools/train.py", "--config", config, "--device", "cpu", "--log_iters", 1]
    yield Stage("PP-LiteSeg 2x512x1024", [*command, "--seed", 1], TIMES)


def clas(repo, data):
    rows = pictures(data, 256)
    names = write(data / "list.txt", "".join(f"{n} {k}\n" for n, k, _ in rows) * STEPS)
    options = [
        "Global.device=cpu",
        "Global.seed=1",
        "Global.epochs=1",
        "Global.print_batch_step=1",
        "Global.eval_during_train=False",
        "Optimizer.lr.warmup_epoch=0",
        "Optimizer.lr.learning_rate=0.02",
        f"DataLoader.Train.dataset.image_root={data}",
        f"DataLoader.Train.dataset.cls_label_path={names}",
        f"DataLoader.Train.sampler.batch_size={len(rows)}",
        "DataLoader.Train.loader.num_workers=0",
    ]
    config = repo / "ppcls/configs/ImageNet/PPLCNet/PPLCNet_x1_0.yaml"
    command = [repo / "tools/train.py", "-c", config, *(p for o in options for p in ("-o", o))]
    yield Stage("PP-LCNet 16x224x224", command, TIMES)


def detectors(repo, data):
    for name, base, batch, side in [
        ("PicoDet", "picodet/picodet_xs_320_coco_lcnet", 4, 320),
        ("PP-YOLOE", "ppyoloe/ppyoloe_plus_crn_s_80e_coco", 2, 640),
    ]:
        (folder := data / name).mkdir()
        settings = {
            "_BASE_": [str(repo / f"configs/{base}.yml")],
            "pretrain_weights": "",
            "use_gpu": False,
            "epoch": 1,
            "log_iter": 1,
            "worker_num": 0,
            "TrainDataset": dict(det.coco(folder, side, batch * STEPS), image_dir=""),
            "TrainReader": {
                "batch_size": batch,
                "sample_transforms": det.transforms(side),
                "batch_transforms": [{"PadGT": {}}],
            },
        }
        config = write(data / f"{name}.yml", settings)
        command = [repo / "tools/train.py", "-c", config, "--enable_ce", True]
        yield Stage(f"{name} {batch}x{side}x{side}", command, TIMES)


def readers(repo, data):
    labels, times = ocr.draw(data, 640), rf"avg_reader_cost: {N} s, avg_batch_cost: {N}"
    for name, batch, size in [("det", 1, "640x640"), ("rec", 8, "48x320")]:
        config = ocr.configure(data, name, labels, batch, STEPS, 1)
        command = [repo / "tools/train.py", "-c", config, "-o", "Global.eval_batch_step=[0,1000]"]
        yield Stage(f"PP-OCRv4 {name} {batch}x{size}", command, times)


RUNS = {"seg": seg, "clas": clas, "det": detectors, "ocr": readers}
