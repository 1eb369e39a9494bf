"""PaddleRec: its DNN for ranking, in dynamic and in static mode."""

import numpy as np
from stages import N, Stage, exists, write

CHECKOUT = "PaddleRec"  # At 656326adf3c4117c11ec0eff5e8f61acd8191c2a.


def stages(repo, data):
    random, rows, unseen = np.random.default_rng(0), data / "rows", data / "unseen"
    for folder in (rows, unseen):
        folder.mkdir()
        write(
            folder / "part.txt",
            "".join(
                " ".join(
                    [
                        f"click:{i % 2}",
                        *(f"dense_feature:{v + i % 2 / 9:.3f}" for v in random.random(13)),
                        *(f"{slot}:{random.integers(50)}" for slot in range(1, 27)),
                    ]
                )
                + "\n"
                for i in range(64)
            ),
        )
    model = repo / "models/rank/dnn"  # Paddle 3.3 cannot build DeepFM's static program.

    def tool(name, **runner):
        runner = {
            "train_data_dir": rows,
            "test_data_dir": unseen,
            "train_batch_size": 16,
            "print_interval": 1,
            "infer_batch_size": 16,
            "epochs": 2,
            "infer_start_epoch": 1,
            "infer_end_epoch": 2,
        } | runner
        return [
            repo / f"tools/{name}.py",
            "-m",
            model / "config.yaml",
            "-o",
            "hyper_parameters.sparse_feature_number=50",
            *(f"runner.{key}={value}" for key, value in runner.items()),
        ]

    auc, both = rf"auc: ?\[?{N}", rf"batch_id.*auc: ?\[?{N}.*?(?:loss|cost): ?\[?{N}"
    return [
        Stage("train", tool("trainer", model_save_path="out"), both),
        Stage(
            "resume", tool("trainer", model_init_path="@/out/1", model_save_path="more"), both, 0.01
        ),
        Stage("evaluate", tool("infer", infer_load_path="@/out"), auc, 0.002, "own"),
        Stage(
            "export",
            tool("to_static", model_init_path="@/out/1", model_save_path="export"),
            exists("export/1/tostatic.pdiparams"),
        ),
        Stage("static train", tool("static_trainer", model_save_path="static"), auc),
        Stage(
            "static evaluate", tool("static_infer", infer_load_path="@/static"), auc, 0.002, "own"
        ),
    ]
