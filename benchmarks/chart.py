"""The table and the chart of docs/speed.md, from the figures that steps.py wrote.

python -m benchmarks.chart figures.json --svg docs/cpu-speed.svg
"""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot, rcParams

from benchmarks.steps import NEIGHBOURS, WIDTHS, WORKLOADS, names_in

PEERS = ("PyTorch", "PyTorch compiled", "JAX")
COLOURS = {"trainnet": "#1b6ec2", "PyTorch": "#e8823a", "JAX": "#9aa0a6"}


def times_of(times, prefix):
    return [micros for name, micros in times.items() if name.startswith(prefix)]


def without_bfloat16(times):
    return {name: micros for name, micros in times.items() if "bfloat16" not in name}


def fastest_peers(times):
    """Return the best time of each of `PEERS`, over its variants."""
    torch = {name: micros for name, micros in times.items() if name.startswith("torch")}
    plain = min(micros for name, micros in torch.items() if "compiled" not in name)
    compiled = min(micros for name, micros in torch.items() if "compiled" in name)
    return plain, compiled, min(times_of(times, "jax"))


def three_digits(micros):
    if micros < 100:
        return f"{micros:.1f}"
    rounded = float(f"{micros:.3g}")
    return f"{rounded:,.0f}"


def print_table(results):
    print("| network | trainnet |", " | ".join(PEERS), "| ratio | share of the floor |")
    print("| --- |" + " ---: |" * (len(PEERS) + 3))
    for name, times in results.items():
        ours = times["trainnet"]
        peers = fastest_peers(times)
        ratio = min(peers) / ours
        share = max(times_of(times, "floor")) / ours
        cells = [name, *map(three_digits, [ours, *peers]), f"{ratio:.2f}x", f"{share:.0%}"]
        print("|", " | ".join(cells), "|")


def draw(results, title, path):
    """Draw a bar for each contender's step, with the faster peer's step as the unit."""
    rcParams["svg.hashsalt"] = "trainnet"
    figure, axes = pyplot.subplots(figsize=(7.5, 0.62 * len(results) + 1), layout="constrained")
    limit = 2.0
    for row, times in enumerate(results.values()):
        bars = [min(times_of(times, prefix)) for prefix in ("trainnet", "torch", "jax")]
        unit = min(bars[1:])
        for place, ((label, colour), micros) in enumerate(zip(COLOURS.items(), bars, strict=True)):
            y = row + (place - 1) * 0.27
            length = min(micros / unit, limit)
            axes.barh(y, length, 0.25, color=colour, label=label if row == 0 else None)
            text = f"{three_digits(micros)} µs"
            weight = "normal"
            if length == limit:
                text += " (bar cut)"
            if label == "trainnet":
                text += f", {unit / micros:.1f}x as fast"
                weight = "bold"
            axes.text(length + 0.02, y, text, va="center", size=8, weight=weight)
    axes.set_yticks(range(len(results)), list(results))
    axes.set(xlim=(0, limit * 1.25), ylim=(len(results) - 0.5, -0.5), xticks=[], title=title)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figures", nargs="+", type=Path)
    parser.add_argument("--svg", type=Path)
    parser.add_argument(
        "--title", default="Time of a training step on 2 CPU cores; shorter is better"
    )
    options = parser.parse_args()
    found = {}
    for path in options.figures:
        found |= json.loads(path.read_text())
    found = {name: without_bfloat16(times) for name, times in found.items()}
    names = [*names_in(WORKLOADS), *names_in(NEIGHBOURS), *WIDTHS]
    print_table({name: found[name] for name in names if name in found})
    if options.svg:
        workloads = {name: found[name] for name in names_in(WORKLOADS) if name in found}
        draw(workloads, options.title, options.svg)


if __name__ == "__main__":
    main()
