"""PaddleScience: the Euler beam, whose loss has a fourth derivative."""

from stages import N, Stage, exists, serve

CHECKOUT = "PaddleScience"  # At 6652bb8a94852be165c078e5d13bf726e17b9ab2.


def stages(repo, data):
    run = [repo / "examples/euler_beam/euler_beam.py", "log_freq=1", "TRAIN.epochs=20"]
    weights, losses = "@/out/checkpoints/latest", f"lr: {N}, loss: {N}"
    return [
        Stage("train", [*run, "hydra.run.dir=out"], losses),
        Stage(
            "resume",
            [*run, "hydra.run.dir=more", f"TRAIN.checkpoint_path={weights}", "TRAIN.epochs=30"],
            losses,
            0.005,
            "own",
        ),
        Stage(
            "evaluate",
            [*run, "hydra.run.dir=seen", "mode=eval", f"EVAL.pretrained_model_path={weights}"],
            f"L2Rel.u\\W*{N}",
            0.002,
            "own",
        ),
        Stage(
            "export",
            [
                *run,
                "hydra.run.dir=seen",
                "mode=export",
                "INFER.export_path=export/beam",
                f"INFER.pretrained_model_path={weights}",
            ],
            exists("export/beam.json"),
        ),
        serve("@/export/beam", 50, 1),
    ]
