"""Draw the README's chart, with matplotlib: python chart.py RESULTS.json ../docs/benchmark.svg

RESULTS.json comes from `compare.py --json`.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

BARS = {  # The label and the colour of each column, which is drawn beside eager PyTorch.
    "torch-compile": ("torch.compile", "#e6a96b"),
    "jax": ("jax.jit", "#9aa5b1"),
    "oarlock": ("Oarlock, eager", "#8fc1e3"),
    "oarlock-step": ("Oarlock, compiled step", "#1f5f99"),
}

if __name__ == "__main__":
    results = json.loads(Path(sys.argv[1]).read_text())["results"]
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9}
    figure, axes = plt.subplots(figsize=(8.5, 3), layout="constrained")
    for number, (column, (label, colour)) in enumerate(BARS.items()):
        speeds = [
            row["torch"]["ms"] / row[column]["ms"] if column in row else np.nan
            for row in results.values()
        ]
        places = np.arange(len(results)) + 0.21 * (number - 1.5)
        bars = axes.bar(places, speeds, 0.2, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", fontsize=7)
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set_xticks(range(len(results)), results)
    axes.set_ylabel("Speed, where eager PyTorch is 1")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=4, frameon=False, loc="upper right")
    figure.savefig(sys.argv[2], metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
