"""Test scores of the shipped recipes, through the command line, for several seeds.

python -m benchmarks.recipes --backend cuda --vowels FOLDER

FOLDER holds JapaneseVowels_TRAIN.ts and JapaneseVowels_TEST.ts, from the UEA archive.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trainnet.netcfg.shipped import shipped_config

# Each recipe has its command's arguments, and the score that it should reach.
RECIPES = {
    "linear": ("mnist linear", 0.92),
    "mlp": ("mnist mlp", 0.978),
    "conv": ("mnist conv --batch-size 10", 0.985),
    "conv-slow": ("mnist conv --batch-size 10 --learning-rate 0.002", 0.96),
    "lenet": ("mnist lenet", 0.99),
    "fast": ("mnist fast", 0.99),
    "best": ("mnist best", 0.997),
    "fashion-best": ("fashion best", 0.94),
    "mackey-glass": ("rnn train", 0.003),
    "mackey-glass-84": ("train {configs}/mackey-glass-84.yaml", 0.003),
    "japanese-vowels": (
        "train {configs}/japanese-vowels.yaml --set data.path={vowels}/JapaneseVowels_TRAIN.ts "
        "--set data.test_path={vowels}/JapaneseVowels_TEST.ts",
        0.96,
    ),
    "soli": ("train {configs}/soli.yaml --set data.path={gestures}", 0.95),
}


def train(arguments, backend, seed):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--backend", backend, "--seed", str(seed), "--out", folder, "--json"]
        command = [sys.executable, "-m", "trainnet", *arguments, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def report(name, results):
    """Print a recipe's scores, and return whether their mean meets its target."""
    _, target = RECIPES[name]
    key = "accuracy" if "accuracy" in results[0]["test"] else "rmse"
    scores = [result["test"][key] for result in results]
    mean = statistics.mean(scores)
    is_met = mean >= target if key == "accuracy" else mean <= target
    style = ".2%" if key == "accuracy" else ".4f"
    each_seed = ", ".join(format(score, style) for score in scores)
    verdict = "met" if is_met else "MISSED"
    seconds = statistics.median(result["train_seconds"] for result in results)
    print(
        f"{name:16}{key} {mean:{style}} ({each_seed}), "
        f"target {target:{style}} {verdict}, {seconds:.3g} s",
        flush=True,
    )
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipes", nargs="*", help=f"of {', '.join(RECIPES)}; default: all")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; spoils the times")
    parser.add_argument("--vowels", type=Path, help="without it, japanese-vowels is left out")
    options = parser.parse_args()
    names = options.recipes or [n for n in RECIPES if options.vowels or n != "japanese-vowels"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        places = {"configs": shipped_config("conv").parent, "vowels": options.vowels}
        if "soli" in names:
            from tests.support.gestures import write_gestures

            places["gestures"] = write_gestures(Path(scratch, "gestures"), count=800)
        runs = {}
        for name in names:
            arguments = [word.format(**places) for word in RECIPES[name][0].split()]
            seeds = range(options.seeds)
            runs[name] = [pool.submit(train, arguments, options.backend, seed) for seed in seeds]
        met = [report(name, [run.result() for run in started]) for name, started in runs.items()]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
