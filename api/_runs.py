"""`train` and `validate`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from trainnet._arguments import PathLike, as_path, as_yaml, chosen_backend, setting_text
from trainnet._listener import Logged
from trainnet._reporting import Fields, explained, warn
from trainnet.common.errors import InputError, Source
from trainnet.common.extras import require_extra
from trainnet.netcfg.draft import Draft, parse_draft, read_draft
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.parsing.overrides import Override, of_options
from trainnet.training import run_folder
from trainnet.training.job import check, runnable_job
from trainnet.training.loop import Trainer

ConfigLike = PathLike | Mapping[str, Any]


def _draft(config: ConfigLike, settings: Mapping[str, Any] | None, **options: object) -> Draft:
    if not isinstance(settings, Mapping | None):
        raise InputError("`set` must be a dict", help='for example {"solver.learning_rate": 1e-3}')
    overrides = [
        Override.of_setting(f"{key}={setting_text(value)}")
        for key, value in (settings or {}).items()
    ]
    given = {name: setting_text(value) for name, value in options.items() if value is not None}
    overrides += of_options(given)
    if isinstance(config, Mapping):
        return parse_draft(Source("config", as_yaml(config, indent=2)), overrides)
    return read_draft(as_path(config, "a config that is no dict"), overrides)


def train(
    config: ConfigLike,
    *,
    set: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    weights: PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    momentum: float | None = None,
    seed: int | None = None,
    precision: str | None = None,
    tensorboard: bool = False,
    backend: str | None = None,
    device: int | None = None,
    threads: int | None = None,
) -> Fields:
    """Train a config, given as a path or a dict. The options are those of `trainnet train`.

    The result has `run`, `backend`, `epochs`, `steps`, `best_epoch`, `train_seconds`, and the saved
    model's `validation` and `test` scores.
    """
    options = {
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "momentum": momentum,
        "seed": seed,
        "precision": precision,
    }
    with explained():
        listener = Logged()
        job = runnable_job(_draft(config, set, **options), listener.fetching)
        job.require_data()
        folder = None if out is None else as_path(out, "`out`")
        if folder:
            run_folder.require_free(folder)
        for finding in job.config.warnings:
            warn(finding)
        if tensorboard:
            require_extra("tensorboard", "`tensorboard`")
        start = None if weights is None else as_path(weights, "`weights`")
        trainer = Trainer(job, chosen_backend(backend, device, threads), listener, start)
        with listener.saving_on_interrupt():
            result = trainer.run(folder, tensorboard)
    return Fields({"ok": True, **asdict(result)})


def validate(config: ConfigLike, *, set: Mapping[str, Any] | None = None) -> Fields:
    """Check a config and its data, and raise one ConfigError with every mistake.

    The result has the `warnings` and the `layers`.
    """
    with explained():
        checked = check(_draft(config, set)).config
    file = checked.draft.source.name
    warnings = [item.to_json() for item in checked.warnings]
    return Fields(
        {
            "ok": True,
            "errors": [],
            "warnings": [item | {"file": item["file"] or file} for item in warnings],
            "layers": [{"file": file, **layer.to_json()} for layer in leaves(checked.layers)],
        }
    )
