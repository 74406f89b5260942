"""Finds the newest run of a config, for `rnn test`."""

import os
from pathlib import Path

from trainnet.common.errors import InputError, ModelFileError
from trainnet.models.model_file import MODEL_FILE, load_model
from trainnet.netcfg.draft import read_draft
from trainnet.training.run_folder import CONFIG_FILE, RUNS, known_folders


def _known_models() -> list[Path]:
    """List the model files of all known runs, newest first."""
    files = filter(os.path.isfile, (folder / MODEL_FILE for folder in known_folders()))
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def newest_run(config_path: Path) -> Path:
    """Return the folder of the latest model trained from this config, or from a copy of it."""
    draft = read_draft(config_path)
    draft.diagnostics.require_no_errors()
    if (config_path.parent / MODEL_FILE).is_file() and config_path.name == CONFIG_FILE:
        return config_path.parent
    for file in _known_models():
        try:
            model = load_model(file)
        except InputError:
            continue
        origin = Path(model.origin)
        if origin == config_path.resolve() or (
            model.config.name == draft.name
            and (not origin.is_file() or origin.read_bytes() == config_path.read_bytes())
        ):
            return file.parent
    raise ModelFileError(
        f"there is no run of `{draft.name}` under {RUNS.resolve()}",
        help="train it first, or give a run folder or model file with `--file`",
    )
