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


def of_kind(times, prefix):
    return [micros for name, micros in times.items() if name.startswith(prefix)]


def fastest_peers(times):
    torch = {name: micros for name, micros in times.items() if name.startswith("torch")}
    plain, compiled = (
        min(micros for name, micros in torch.items() if ("compiled" in name) == is_compiled)
        for is_compiled in (False, True)
    )
    return plain, compiled, min(of_kind(times, "jax"))


def shown(micros):
    return f"{micros:.1f}" if micros < 100 else f"{float(f'{micros:.3g}'):,.0f}"


def print_table(results):
    print("| network | trainnet |", " | ".join(PEERS), "| ratio | share of the floor |")
    print("| --- |" + " ---: |" * (len(PEERS) + 3))
    for name, times in results.items():
        ours, peers = times["trainnet"], fastest_peers(times)
        share = max(of_kind(times, "floor")) / ours
        cells = [name, *map(shown, [ours, *peers]), f"{min(peers) / ours:.2f}x", f"{share:.0%}"]
        print("|", " | ".join(cells), "|")


def draw(results, title, path):
    """Each network's bars are as long as its step, with the faster peer's as the unit."""
    rcParams["svg.hashsalt"] = "trainnet"
    figure, axes = pyplot.subplots(figsize=(7.5, 0.62 * len(results) + 1), layout="constrained")
    limit = 2.0
    for row, times in enumerate(results.values()):
        bars = [min(of_kind(times, prefix)) for prefix in ("trainnet", "torch", "jax")]
        unit = min(bars[1:])
        for place, ((label, colour), micros) in enumerate(zip(COLOURS.items(), bars, strict=True)):
            y, length = row + (place - 1) * 0.27, min(micros / unit, limit)
            axes.barh(y, length, 0.25, color=colour, label=None if row else label)
            text = f"{shown(micros)} µs" + (" (bar cut)" if length == limit else "")
            text += "" if place else f", {unit / micros:.1f}x as fast"
            weight = "normal" if place else "bold"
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
    options, found = parser.parse_args(), {}
    for path in options.figures:
        found |= json.loads(path.read_text())
    workloads, neighbours = (
        {name: found[name] for name in names_in(folder) if name in found}
        for folder in (WORKLOADS, NEIGHBOURS)
    )
    print_table(workloads | neighbours | {name: found[name] for name in WIDTHS if name in found})
    if options.svg:
        draw(workloads, options.title, options.svg)


if __name__ == "__main__":
    main()
