"""A trained model on a backend, which keeps its weights and compiled plans between calls."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from threading import Lock
from weakref import WeakSet

from trainnet.backends.interface import Array, Backend, Buffer
from trainnet.backends.shortage import batch_advice
from trainnet.models.decoding import Decoder
from trainnet.models.engine import Engine
from trainnet.models.ensemble import fitted_like, is_relative, window_of
from trainnet.models.loaded_network import LoadedNetwork, MeanNetwork, Network
from trainnet.models.model_file import Model
from trainnet.netcfg.config import Config
from trainnet.network.buckets import shortened
from trainnet.network.feed import SourceLayout
from trainnet.network.plan import scoring_plan

# Predicts for the values of one sample, or gives None if they need a closer look.
Shortcut = Callable[[Array], Array | None]

_MAX_NETWORKS = 32  # sequences of each length need one
_MAX_SHORTCUTS = 4096


class Predictor:
    """Hands out the model's network, compiled for each kind of input. Threads may share it."""

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self._decode = Decoder(model.config.loss, model.scalers.targets)
        self._members = [Predictor(member, backend) for member in model.members]
        self.reset()
        _PREDICTORS.add(self)

    def __reduce__(self) -> tuple[type["Predictor"], tuple[Model, Backend]]:
        """Let a copy compile its own plans, since these hold addresses."""
        return Predictor, (self.model, self.backend)

    def reset(self) -> None:
        """Drop all that is on the device."""
        self.shortcuts: dict[Hashable, Shortcut] = {}
        self.lock = Lock()  # held while the device is in use
        self._networks: dict[Hashable, Network] = {}
        self._weights: dict[str, Buffer] = {}  # one copy, which all the networks read

    def network(
        self,
        config: Config,
        source: SourceLayout,
        batch: int | None = None,
        window: int = 1,
        steps: int | None = None,
    ) -> Network:
        """Return the network for samples that are `window` rows of `source`, and fit `config`.

        The default batch is training's, whose kernels are compiled already. With `steps`, the
        network takes sequences that are cut to that many.
        """
        batch = batch or self.model.batch
        key = (config.input.axes, source, batch, window, steps)
        with self.lock, batch_advice(None):
            if key not in self._networks:
                if len(self._networks) == _MAX_NETWORKS:
                    del self._networks[next(iter(self._networks))]
                    self.shortcuts.clear()  # they would keep it alive
                load = self._load_members if self._members else self._load
                self._networks[key] = load(config, source, batch, window, steps)
            return self._networks[key]

    def keep_shortcut(self, key: Hashable, shortcut: Shortcut) -> None:
        if len(self.shortcuts) >= _MAX_SHORTCUTS:
            self.shortcuts.clear()
        self.shortcuts[key] = shortcut

    def _load_members(
        self, config: Config, source: SourceLayout, batch: int, window: int, steps: int | None
    ) -> Network:
        members = []
        for member in self._members:
            own = fitted_like(member.model.config, config)
            layout = source if is_relative(own) else replace(source, relative=None)
            network = member.network(own, layout, batch, window_of(own), steps)
            members.append((network, window - window_of(own), is_relative(own)))
        return MeanNetwork(members, self.lock)

    def _load(
        self, config: Config, source: SourceLayout, batch: int, window: int, steps: int | None
    ) -> LoadedNetwork:
        config = shortened(config, steps) if steps else config
        plan = scoring_plan(config, batch, source)
        engine = Engine(self.backend, self.model.scalers.inputs)
        engine.buffers.update(self._weights)
        engine.place(plan)
        if not self._weights:
            engine.load(plan.parameters, self.model.state)
            names = (parameter.tensor("weight").name for parameter in plan.parameters)
            self._weights = {name: engine.buffers[name] for name in names}
        output_steps = config.output.steps or 1
        return LoadedNetwork(engine, plan, window, output_steps, self._decode, self.lock)


def _reset_all() -> None:
    for predictor in _PREDICTORS:
        predictor.reset()


_PREDICTORS = WeakSet[Predictor]()
if hasattr(os, "register_at_fork"):  # a forked process has none of the programs' threads
    os.register_at_fork(after_in_child=_reset_all)
