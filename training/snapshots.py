"""Moves a run's weights and solver state between the device and the host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.engine import Engine, State
from trainnet.models.model_file import Model
from trainnet.network.parameters import Parameter, Role
from trainnet.network.solver import state_roles
from trainnet.training.checkpoint import Checkpoint, TrainerState


@dataclass(frozen=True)
class Snapshot:
    """A copy of the model's weights, in the device's layouts.

    Most snapshots are replaced by a better one before they are saved, so a snapshot is converted
    to a `Model` only on demand.
    """

    template: Model
    parameters: Sequence[Parameter]
    values: Sequence[Array]

    @cached_property
    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.values)

    @cached_property
    def model(self) -> Model:
        pairs = zip(self.parameters, self.values, strict=True)
        return replace(self.template, state={p.name: p.to_outside(inside) for p, inside in pairs})


class DeviceState:
    """The tensors that training changes: the weights, their average and the solver's state."""

    def __init__(self, engine: Engine, template: Model, parameters: Sequence[Parameter]) -> None:
        self.engine = engine
        self.template = template
        self.parameters = parameters
        self.trained = [parameter for parameter in parameters if parameter.is_trained]
        self.solver_roles = state_roles(template.config.solver)
        self.is_averaged = template.config.solver.average is not None
        # These are the tensors that validation scores and the model file holds.
        self.model_tensors = [
            p.tensor("average" if self.is_averaged and p.is_trained else "weight")
            for p in parameters
        ]

    @property
    def bytes_per_save(self) -> int:
        """Estimate the size of the model file and the checkpoint together."""
        copies = 3 + len(self.solver_roles)  # the model; the latest and best weights; the solver's
        return copies * sum(tensor.nbytes for tensor in self.model_tensors)

    def initialize(self, given: State) -> None:
        """Load the given weights, and draw all others from the seed."""
        seed = self.template.config.train.seed
        with self.engine.backend.aside():
            drawn = {p.name: p.initial(seed) for p in self.parameters if p.name not in given}
            self.engine.load(self.parameters, drawn | given)

    def load_solver(self, solver: dict[Role, State]) -> None:
        for role, state in solver.items():
            self.engine.load(self.trained, state, role)

    def load_for_scoring(self, snapshot: Snapshot) -> None:
        """Overwrite the weights that are scored, which may be those that are trained."""
        for tensor, values in zip(self.model_tensors, snapshot.values, strict=True):
            self.engine.write(tensor, values)

    def snapshot(self) -> Snapshot:
        values = self.engine.read_together(self.model_tensors)
        return Snapshot(self.template, self.parameters, values)

    def snapshot_of(self, state: State) -> Snapshot:
        """Make a snapshot of weights that were read from a file."""
        values = [p.to_inside(state[p.name]) for p in self.parameters]
        return Snapshot(self.template, self.parameters, values)

    def checkpoint(self, progress: TrainerState, best: State | None) -> Checkpoint:
        latest = replace(self.template, state=self.engine.state(self.parameters))
        solver = {role: self.engine.state(self.trained, role) for role in self.solver_roles}
        return Checkpoint(latest, progress.copy(), solver, best)
