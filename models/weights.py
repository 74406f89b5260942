"""Reads the tensors that `--weights` starts a run from, saved by trainnet or by PyTorch."""

from pathlib import Path

import numpy as np

from trainnet.common.errors import Diagnostic, ModelFileError
from trainnet.common.wording import listing
from trainnet.data.raw_data import LARGEST
from trainnet.models.engine import State
from trainnet.models.model_file import member_weights, model_path
from trainnet.network.parameters import Parameter


def read_weights(
    path: Path, parameters: tuple[Parameter, ...], member: int = 0
) -> tuple[State, list[Diagnostic]]:
    """Return the tensors that match `parameters`, and warnings about those that do not.

    A trained layer that the file lacks altogether is left out, so that it starts afresh.
    """
    path = model_path(path)
    state = member_weights(path, member)
    wanted = {parameter.name: parameter for parameter in parameters}
    unused = [name for name in state if name not in wanted]
    missing = [name for name in wanted if name not in state]
    found = {_layer(name) for name in wanted if name in state}
    may_lack = {_layer(p.name) for p in parameters if p.is_trained} - found if found else set()
    for name, parameter in wanted.items():
        if name in missing:
            if _layer(name) in may_lack:
                continue
            raise ModelFileError(
                f"{path} has no tensor `{name}`",
                help=f"a tensor is named after its layer; the file has {_some(list(state))}",
                file=path,
            )
        if state[name].shape != parameter.shape:
            raise ModelFileError(
                f"`{name}` is {list(state[name].shape)} in {path}, but the network needs "
                f"{list(parameter.shape)}",
                help="change the layer to fit, or give it another `name` so that it starts afresh",
                file=path,
            )
        if not (np.abs(state[name].astype(np.float64)) <= LARGEST).all():
            message = f"`{name}` in {path} holds values that are not finite in float32"
            raise ModelFileError(message, file=path)
    notes = [
        Diagnostic(f"{path} {what}: {_some(names)}", file=str(path), severity="warning")
        for what, names in (
            ("lacks tensors, which start afresh", missing),
            ("has tensors that the network does not use", unused),
        )
        if names
    ]
    return {name: state[name] for name in wanted if name in state}, notes


def _layer(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]


def _some(names: list[str]) -> str:
    return listing(names, 8) or "none"
