"""Chooses the data keys and the network for sequences and arrays."""

import re
from pathlib import Path

from trainnet.common.errors import InputError
from trainnet.data import files, labels
from trainnet.data.raw_data import RawData
from trainnet.data.readers import sequences
from trainnet.netcfg.sections.table_format import Gaps
from trainnet.workflows.init import networks, sequence_networks
from trainnet.workflows.init.config_text import ConfigText, path_in_config, written


def start_numbers(page: ConfigText, path: Path, output: Path, memory: int) -> None:
    raw_data, _ = files.read_numbers(path, Gaps(missing="fill"), memory)
    source = "sequences" if sequences.is_sequence_file(path) else "arrays"
    page.data = {"source": (source, ""), **page.data}
    twin = path.parent / re.sub("train", _test_in_same_case, path.name, flags=re.I)
    if twin != path and twin.exists():
        page.choose("test_path", path_in_config(output, twin), "a test set of its own")
    if any(finding.severity == "note" for finding in raw_data.warnings):
        page.choose("missing", "fill", "gaps take the last value")
    has_classes = labels.are_labels(raw_data.targets)
    what = (
        f"which of {len(raw_data.distinct_targets):,} classes"
        if has_classes
        else "the numbers that"
    )
    page.title = f"Tells {what} a sample has."
    page.sections.setdefault("loss", ("cross_entropy" if has_classes else "mse", ""))
    _network_by_shape(page, raw_data)


def _test_in_same_case(train: re.Match[str]) -> str:
    return {"TRAIN": "TEST", "Train": "Test"}.get(train[0], "test")


def _network_by_shape(page: ConfigText, raw_data: RawData) -> None:
    shape = raw_data.row_shape
    is_grey = len(shape) == 2 and shape[0] == shape[1] >= 8
    if raw_data.lengths is not None or (len(shape) in (2, 4) and not is_grey):
        page.sections["input"] = {"sequence": True}, "the first axis is time"
        per_step = raw_data.targets.shape[1:2] == shape[:1]
        if per_step or len(shape) != 2:
            frame = shape[1:] if len(shape) == 4 else ()
            networks.for_sequences(page, raw_data.rows, per_step, frame)
        else:
            sequence_networks.for_whole_sequences(page, raw_data)
    elif len(shape) == 3 and shape[2] <= 4 < shape[0] and shape[2] > 1:
        message = f"the images of {raw_data.origin} are {written(shape)}, but channels come first"
        raise InputError(message, help="save them with `numpy.moveaxis(x, -1, -3)`")
    elif len(shape) > 1:
        if is_grey or shape[-1] == 1:
            shape = (1, *shape[:2])
            page.sections["input"] = {"shape": shape}, "grey images"
        samples = networks.skip_small_validation(page, raw_data.rows)
        networks.for_images(page, samples, shape)
    else:
        networks.for_vectors(page, raw_data.rows)
