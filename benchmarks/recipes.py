"""Test scores of the shipped recipes, through the command line, for several seeds.

python benchmarks/recipes.py --backend cuda
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

# Name -> (arguments, the score to reach).
RECIPES = {
    "linear": ("mnist linear", 0.92),
    "mlp": ("mnist mlp", 0.978),
    "conv": ("mnist conv --batch-size 10", 0.985),
    "conv-slow": ("mnist conv --batch-size 10 --learning-rate 0.002", 0.96),
    "lenet": ("mnist lenet", 0.99),
    "mackey-glass": ("rnn train", 0.003),
}


def train(arguments, backend, seed):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--backend", backend, "--seed", str(seed), "--out", folder, "--json"]
        command = [sys.executable, "-m", "trainnet", *arguments, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipes", nargs="*", help=f"of {', '.join(RECIPES)}; default: all")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; spoils the times")
    options, misses = parser.parse_args(), 0
    with ThreadPoolExecutor(options.jobs) as team:
        runs = {
            name: [
                team.submit(train, RECIPES[name][0].split(), options.backend, seed)
                for seed in range(options.seeds)
            ]
            for name in options.recipes or RECIPES
        }
        for name, started in runs.items():
            results, target = [run.result() for run in started], RECIPES[name][1]
            key = "accuracy" if "accuracy" in results[0]["test"] else "rmse"
            scores = [result["test"][key] for result in results]
            mean, shown = statistics.mean(scores), "{:.2%}" if key == "accuracy" else "{:.4f}"
            is_met = mean >= target if key == "accuracy" else mean <= target
            misses += not is_met
            seconds = statistics.median(result["train_seconds"] for result in results)
            print(
                f"{name:16}{key} {shown.format(mean)} ({', '.join(map(shown.format, scores))}), "
                f"target {shown.format(target)} {'met' if is_met else 'MISSED'}, {seconds:.3g} s",
                flush=True,
            )
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
