"""Draw the README's chart, with matplotlib, from what four benchmarks wrote with --json.

python chart.py SERVING EVERYDAY ASSORTED COMPARE ../docs/benchmark.svg
"""

import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt

AHEAD, BEHIND = "#1f5f99", "#c8553d"
PEERS = {
    "paddle": "Paddle",
    "paddle-static": "Paddle",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "jax": "jax.jit",
}


def speedups(paths, column, peers):
    """Oarlock's speed where that of each row's fastest peer is 1. A label names that peer."""
    rows = {}
    for path in paths:
        report = json.loads(Path(path).read_text())
        for name, cells in report["results"].items():
            ran = [x for x in peers if x in cells and cells[x].get("status", "ok") == "ok"]
            best = min(ran, key=lambda peer: cells[peer]["ms"])
            label = f"{name} ({PEERS[best]})" if len(peers) > 1 else name
            rows[label] = report["speedups"][column][name]
    return rows


def draw(axes, title, rows):
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in rows.values()]
    bars = axes.barh(list(rows), rows.values(), color=colours)
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=0.6, zorder=0)
    axes.set_title(title, loc="right", fontsize=9)
    axes.set_xlabel(f"geometric mean {statistics.geometric_mean(rows.values()):.2f}x")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def main(serving, everyday, assorted, compare, output):
    panels = {
        "Serving: the predictor,\nbeside the best engine": speedups(
            [serving], "oarlock/best", PEERS
        ),
        "Eager scripts, unchanged,\nbeside eager PyTorch": speedups(
            [everyday, assorted], "eager/torch", ["torch"]
        ),
        "Training: one compiled step,\nbeside the best peer": speedups(
            [compare], "step/best", PEERS
        ),
    }
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 8}
    figure, columns = plt.subplots(1, 3, figsize=(10, 3.2), sharex=True, layout="constrained")
    for axes, (title, rows) in zip(columns, panels.items()):
        draw(axes, title, rows)
    figure.supxlabel("Oarlock's speed in float32, where the peer's is 1", fontsize=9)
    figure.savefig(output, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
