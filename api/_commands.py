"""The commands as functions. Each makes its command's call, and returns the fields of its JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet._arguments import (
    ConfigLike,
    PathLike,
    as_option,
    as_overrides,
    as_path,
    as_settings,
    as_source,
    as_table,
    chosen_backend,
    optional_path,
    whole_number,
)
from trainnet._listener import LoggingListener, saving_on_interrupt
from trainnet._reporting import Fields, explained, succeeded, warn
from trainnet.common.errors import InputError
from trainnet.common.limits import MAX_FOLDS
from trainnet.models.export import export as export_model
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.resume import resume as resume_run
from trainnet.training.train import RunSetup
from trainnet.training.train import train as train_config
from trainnet.workflows.init.request import DEFAULT_QUANTILES, Request
from trainnet.workflows.init.write_config import write_config
from trainnet.workflows.validate import validate as validate_config

if TYPE_CHECKING:
    import pandas as pd


def init(
    data: PathLike | None = None,
    *,
    target: str | Sequence[str] | None = None,
    horizon: int | None = None,
    every: str | None = None,
    quantiles: bool | Sequence[float] | None = None,
    set: Mapping[str, Any] | None = None,
    shipped: str | None = None,
    from_scratch: bool = False,
    output: PathLike = "net.yaml",
) -> Fields:
    """Write a commented config that trains on `data` as it is, or copy a `shipped` config.

    The options are those of `trainnet init`, where `shipped` is `--from`. The result has `config`,
    which is the file's path, and the `choices` and `warnings`.
    """
    with explained():
        request = Request(
            target=_column_names(target),
            horizon=None if horizon is None else as_option(horizon),
            every=None if every is None else as_option(every),
            quantiles=_quantile_list(quantiles),
            settings=as_settings(set),
            from_scratch=bool(from_scratch),
        )
        name = None if shipped is None else str(shipped).lower()
        path = as_path(output, "`output`")
        config = write_config(path, optional_path(data, "`data`"), request, name)
    for warning in config.warnings:
        warn(warning)
    return succeeded(config.to_json())


def validate(config: ConfigLike, *, set: Mapping[str, Any] | None = None) -> Fields:
    """Check a config and its data, and raise one ConfigError with every mistake.

    The result has the `warnings` and the `layers`.
    """
    with explained():
        return succeeded(validate_config(as_source(config), as_overrides(set)).to_json())


def train(
    config: ConfigLike,
    *,
    data: "pd.DataFrame | pd.Series[Any] | PathLike | None" = None,
    set: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    weights: PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    momentum: float | None = None,
    seed: int | None = None,
    members: int | None = None,
    precision: str | None = None,
    tensorboard: bool = False,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Train a config, given as a path or a dict. The options are those of `trainnet train`.

    `data` is a DataFrame or a path, and takes the place of the config's `data.path`. A DataFrame is
    saved in the run folder.

    The result has `run`, `backend`, `epochs`, `steps`, `best_epoch`, `train_seconds`, and the saved
    model's `validation` and `test` scores. An ensemble's also lists its `members`.
    """
    open_backend = partial(chosen_backend, backend, device, threads)
    with explained(), saving_on_interrupt() as listener:
        overrides = as_overrides(
            set,
            weights,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            momentum=momentum,
            seed=seed,
            members=members,
            precision=precision,
        )
        frame = _frame_or_override(data, overrides)
        result = train_config(
            as_source(config),
            overrides,
            RunSetup(open_backend, listener, tensorboard),
            out=optional_path(out, "`out`"),
            frame=frame,
        )
    return succeeded(asdict(result))


def resume(
    run: PathLike,
    *,
    data: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    precision: str | None = None,
    tensorboard: bool = False,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Continue a run from its checkpoint. The options are those of `trainnet resume`.

    `epochs` is the new total, and `data` says where the data has moved to. The result has the same
    fields as that of `train`.
    """
    open_backend = partial(chosen_backend, backend, device, threads)
    with explained(), saving_on_interrupt() as listener:
        result = resume_run(
            as_path(run, "a run"),
            as_overrides(set, epochs=epochs, learning_rate=learning_rate, precision=precision),
            RunSetup(open_backend, listener, tensorboard),
            optional_path(data, "`data`"),
        )
    return succeeded(asdict(result))


def evaluate(
    config: ConfigLike,
    folds: int = 5,
    *,
    data: "pd.DataFrame | pd.Series[Any] | PathLike | None" = None,
    set: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    weights: PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    momentum: float | None = None,
    seed: int | None = None,
    members: int | None = None,
    precision: str | None = None,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Score a config by cross-validation, or backtest a forecast. The options are `train`'s.

    The result has the scores of the `folds`, their `mean` and `deviation`, each fold's `splits`,
    and the folder `run`.
    """
    from trainnet.workflows.evaluate import evaluate as evaluate_config

    open_backend = partial(chosen_backend, backend, device, threads)
    with explained(), saving_on_interrupt() as listener:
        overrides = as_overrides(
            set,
            weights,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            momentum=momentum,
            seed=seed,
            members=members,
            precision=precision,
        )
        frame = _frame_or_override(data, overrides)
        result = evaluate_config(
            as_source(config),
            overrides,
            RunSetup(open_backend, listener),
            whole_number("folds", folds, 2, MAX_FOLDS) or 5,
            out=optional_path(out, "`out`"),
            frame=frame,
        )
    return succeeded(result.to_json())


def compare(
    *runs: PathLike | Iterable[PathLike],
    by: str | None = None,
    data: PathLike | None = None,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Rank runs, given one by one or in a list. The options are those of `trainnet compare`.

    The result has the `runs`, best first, and says whether their scores are `comparable`.
    """
    from trainnet.workflows.compare import compare as compare_runs

    open_backend = partial(chosen_backend, backend, device, threads)
    lists = (
        run if isinstance(run, Iterable) and not isinstance(run, str) else [run] for run in runs
    )
    with explained():
        paths = [as_path(run, "a run") for listed in lists for run in listed]
        file = optional_path(data, "`data`")
        return succeeded(compare_runs(paths, by, file, open_backend, LoggingListener()).to_json())


def report(
    run: PathLike,
    *,
    data: PathLike | None = None,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Write a run's curves, scores and mistakes as report.html in its folder.

    `data` is a file to score in place of the test split. The result's `report` is the page's path.
    """
    from trainnet.workflows.report.write_report import write_report  # matplotlib loads slowly

    open_backend = partial(chosen_backend, backend, device, threads)
    with explained():
        folder = as_path(run, "a run")
        path = write_report(folder, optional_path(data, "`data`"), open_backend, LoggingListener())
    return succeeded({"report": str(path)})


def export(model: PathLike, output: PathLike) -> Fields:
    """Write a run folder's or a model file's model as ONNX, with its scaling and labels inside.

    The result has `output`, which is the file's path, and the graph's `inputs` and `outputs`.
    """
    with explained():
        exported = export_model(
            as_path(model, "a model"), as_path(output, "`output`"), LoggingListener()
        )
    return succeeded(asdict(exported))


def _frame_or_override(data: object, overrides: list[Override]) -> "pd.DataFrame | None":
    """Return `data` if it is a DataFrame. If it is a path, add it to `overrides`."""
    table = as_table(data)
    if data is not None and table is None:
        message = f"`data` must be a DataFrame or a path, got {type(data).__name__}"
        raise InputError(message, help="save arrays with `numpy.savez`, and give the path")
    if isinstance(table, Path):
        overrides.append(Override.of_path("data.path", table))
        return None
    return table


def _column_names(names: object) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def _quantile_list(quantiles: object) -> str | None:
    if quantiles is None or quantiles is False:
        return None
    if quantiles is True:
        return DEFAULT_QUANTILES
    return quantiles if isinstance(quantiles, str) else as_option(quantiles)
