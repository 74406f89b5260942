"""Computes an ensemble's mean outputs for the samples of one data set, so that it can be scored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.data.raw_data import RawData, Windows
from trainnet.data.scaling import Scaler
from trainnet.models.decoding import Decoder
from trainnet.models.engine import Engine
from trainnet.models.ensemble import fitted_like, window_of
from trainnet.models.forward import Forward
from trainnet.models.model_file import Model
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import WindowedSpec


@dataclass(frozen=True)
class _Member:
    model: Model
    forward: Forward  # shared by the members that differ only in their weights
    skipped_rows: int  # at the start of the ensemble's window

    def predictions(self, ids: Array) -> Array:
        """Return this member's probabilities, or its amounts in the data's units."""
        forward = self.forward
        forward.engine.load(forward.plan.parameters, self.model.state)
        ids = ids + self.skipped_rows
        outputs = np.concatenate([outputs for _, outputs in forward.outputs(ids)])
        scaler = self.model.scalers.targets
        if scaler:
            return forward.amounts(ids, outputs, scaler)
        return Decoder(forward.config.loss, None)(outputs)


class EnsembleForward:
    """Stands in for a `Forward`. Its outputs are logits for classes, and otherwise amounts."""

    def __init__(
        self, model: Model, backend: Backend, config: Config, raw_data: RawData, batch: int
    ) -> None:
        self.config = config
        self.raw_data = raw_data
        self._has_amounts = model.scalers.targets is not None
        self._members = []
        forwards: dict[str, Forward] = {}
        for member in model.members:
            own = fitted_like(member.config, config)
            key = repr((own.data, own.layers, own.loss, member.scalers))
            if key not in forwards:
                data = raw_data
                if isinstance(own.data, WindowedSpec):
                    data = replace(raw_data, windows=Windows.of(own.data))
                forwards[key] = Forward(Engine(backend, member.scalers.inputs), own, data, batch)
            self._members.append(_Member(member, forwards[key], window_of(config) - window_of(own)))
        self._feed_size = min(item.feed_size for item in forwards.values())

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(ids), self._feed_size):
            part = ids[start : start + self._feed_size]
            yield part, self.mean_of(self.of_each_member(part))

    def of_each_member(self, ids: Array) -> Iterator[Array]:
        """Yield each member's probabilities, or its amounts."""
        for member in self._members:
            with np.errstate(all="ignore"):
                predictions = member.predictions(ids)
            yield predictions

    def mean_of(self, predictions: Iterable[Array]) -> Array:
        """Return the outputs of an ensemble whose members predict these."""
        others = iter(predictions)
        total = next(others)
        count = 1
        with np.errstate(all="ignore"):
            for other in others:
                total = total + other
                count += 1
        mean = total / count
        return mean if self._has_amounts else np.log(mean + np.finfo(mean.dtype).tiny)

    def amounts(self, ids: Array, outputs: Array, scaler: Scaler) -> Array:
        return outputs
