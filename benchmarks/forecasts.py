"""Test scores of `init`'s untouched configs on real series, and of the ETTh1 config.

    python -m benchmarks.forecasts FOLDER

FOLDER holds monthly-sunspots.csv, daily-min-temperatures.csv and airline-passengers.csv (Time
Series Data Library), pollution.csv (Beijing PM2.5, UCI) and ETTh1.csv.
"""

import argparse
import io
import statistics
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import trainnet
from tests.support.sales import sales
from trainnet.cli.main import run
from trainnet.netcfg.shipped import shipped_config

INIT_ARGUMENTS = {
    "sunspots": "{real}/monthly-sunspots.csv",
    "melbourne": "{real}/daily-min-temperatures.csv",
    "melbourne, band": "{real}/daily-min-temperatures.csv --quantiles",
    "airline": "{real}/airline-passengers.csv",
    "beijing": "{real}/pollution.csv --target pm2.5",
    "beijing, days": "{real}/pollution.csv --target pm2.5 --every 1d --set data.season=7",
    "sales": "{made}/planned.csv --target units --horizon 14",
    "sales, band": "{made}/planned.csv --target units --horizon 14 --quantiles",
    "sales, no `known`": "{made}/past.csv --target units --horizon 14",
}
SHOWN = ("rmse", "naive_rmse", "seasonal_naive_rmse", "coverage")


def report(name, config, keys, options, **settings):
    tests = []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as out:
            result = trainnet.train(
                config, set=settings, seed=seed, out=out, backend=options.backend
            )
        tests.append(result.test)
    means = [
        f"{key} {statistics.mean(test[key] for test in tests):.4g}"
        for key in keys
        if key in tests[0]
    ]
    each = ", ".join(f"{test[keys[0]]:.4g}" for test in tests)
    print(f"{name:20}{', '.join(means)} (each seed: {each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as made:
        table, noise = sales(ahead=14)
        table.to_csv(Path(made, "planned.csv"), index=False)
        table.dropna().to_csv(Path(made, "past.csv"), index=False)
        print(f"the noise in the sales has an RMSE of {noise:.4g}")
        for number, (name, words) in enumerate(INIT_ARGUMENTS.items()):
            arguments = [word.format(real=options.folder, made=made) for word in words.split()]
            config = Path(made, f"{number}.yaml")
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                assert run(["init", *arguments, "--output", str(config)]) == 0, arguments
            report(name, config, SHOWN, options, **{"train.refit": False})  # it is never scored
    for horizon in (96, 192, 336, 720):
        settings = {"data.path": str(options.folder / "ETTh1.csv"), "data.horizon": horizon}
        report(
            f"etth1, {horizon}", shipped_config("etth1"), ["mse_standardized"], options, **settings
        )


if __name__ == "__main__":
    main()
