"""One sweep on Mackey-Glass, by `trainnet sweep` and by an Optuna and PyTorch script.

    python -m benchmarks.sweeps

Both have the same network, data, ranges, sampler and pruning rule, and are timed as whole
processes on one thread. trainnet runs with an empty kernel cache, and then with a full one.

With `--side-by-side BACKEND`, trainnet has the whole device, and is compared with itself under
`--at-once 1`. Both have a full kernel cache.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from time import perf_counter

from benchmarks.children import ROOT
from trainnet.netcfg.shipped import shipped_config

CONFIG = shipped_config("mackey-glass")
SWEEP = (
    "sweep={solver.learning_rate: {low: 1e-4, high: 1e-1, log: true}, "
    "layers.lstm.hidden_size: [16, 32, 64]}"
)


def torch_sweep(trials, epochs):
    import optuna
    import torch

    from trainnet.training.job import read_job
    from trainnet.workflows.sweep.pruning import is_compared

    torch.set_num_threads(1)  # a second thread only slows steps this small
    torch.set_flush_denormal(True)
    job = read_job(CONFIG)
    series = torch.tensor(job.dataset.main.inputs, dtype=torch.float32).flatten()
    mean = series.mean()
    deviation = series.std()
    windows = ((series - mean) / deviation).unfold(0, 11, 1)[..., None]
    split = job.dataset.split
    batch = job.config.train.batch_size
    train, validation = (
        windows[torch.tensor(ids).long()] for ids in (split.train, split.validation)
    )

    def objective(trial):
        rate = trial.suggest_float("rate", 1e-4, 1e-1, log=True)
        hidden = trial.suggest_categorical("hidden", [16, 32, 64])
        torch.manual_seed(0)
        lstm = torch.nn.LSTM(1, hidden, batch_first=True, bidirectional=True)
        head = torch.nn.Linear(2 * hidden, 1)
        solver = torch.optim.Adam([*lstm.parameters(), *head.parameters()], rate, fused=True)
        steps = epochs * math.ceil(len(train) / batch)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(solver, steps)

        def loss(rows):
            last = lstm(rows[:, :-1])[1][0]
            return torch.nn.functional.mse_loss(head(torch.cat([*last], 1)), rows[:, -1])

        best = float("inf")
        for epoch in range(1, epochs + 1):
            for rows in train[torch.randperm(len(train))].split(batch):
                solver.zero_grad()
                loss(rows).backward()
                solver.step()
                schedule.step()
            with torch.no_grad():
                best = min(best, float(loss(validation) * deviation**2))
            if is_compared(epoch, epochs):
                trial.report(best, epoch)
                if trial.should_prune():
                    raise optuna.TrialPruned
        return best

    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, trials)
    states = Counter(trial.state.name.lower() for trial in study.trials)
    print(json.dumps({"states": states, "best": {"value": study.best_value}}))


def child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def timed(name, *arguments, home):
    began = perf_counter()
    cpu_before = child_cpu_seconds()
    environment = os.environ | {"TRAINNET_HOME": home}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True)
    seconds = perf_counter() - began
    busy = child_cpu_seconds() - cpu_before
    result = json.loads(done.stdout)
    found = f"best validation MSE {result['best']['value']:.2g}, {result['states']}"
    print(f"{name:<18}{seconds:6.1f} s ({busy:.1f} s of CPU)  {found}", flush=True)
    return seconds


def side_by_side(command, backend, home):
    command = [*command, "--backend", backend]
    briefly = "--set", "train.max_steps=4"
    timed("filling the cache", *command, *briefly, "--out", f"{home}/brief", home=home)
    together = timed("side by side", *command, "--out", f"{home}/together", home=home)
    in_turn = timed("in turn", *command, "--at-once", 1, "--out", f"{home}/in-turn", home=home)
    print(f"side by side is {in_turn / together:.1f}x sooner")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--only", choices=["trainnet", "pytorch"])
    parser.add_argument("--length", type=int, default=12_000, help="of the series, side by side")
    parser.add_argument("--side-by-side", choices=["native", "cuda"], metavar="BACKEND")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_peer:
        torch_sweep(given.trials, given.epochs)
        return
    size = "--trials", given.trials, "--epochs", given.epochs
    command = ["-m", "trainnet", "sweep", CONFIG, "--set", SWEEP, *size, "--json"]
    with tempfile.TemporaryDirectory() as home:
        if given.side_by_side:
            command += ["--set", f"data.length={given.length}"]
            side_by_side(command, given.side_by_side, home)
            return
        if given.only != "pytorch":
            command += ["--threads", 1]
            for cache in ("cold", "warm"):
                timed(f"trainnet, {cache}", *command, "--out", f"{home}/{cache}", home=home)
        if given.only != "trainnet":
            timed("PyTorch", "-m", "benchmarks.sweeps", "--as-peer", *size, home=home)


if __name__ == "__main__":
    main()
