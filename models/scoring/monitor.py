"""Says which of two values of a score is the better one."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite

from trainnet.models.forward import quantiles_of
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.scores import CLASS_SCORES


@dataclass(frozen=True)
class Monitor:
    """A score that picks epochs, trials or runs."""

    name: str
    ideal: float | None = None  # of a score that can be too high as well as too low

    @classmethod
    def of(cls, config: Config) -> "Monitor":
        return cls.named(config.train.monitor, quantiles_of(config.loss))

    @classmethod
    def named(cls, name: str, quantiles: Sequence[float]) -> "Monitor":
        """Return the score of this name, for a model that predicts these quantiles."""
        ideals = {"bias": 0.0, "coverage": max(quantiles) - min(quantiles)}
        return cls(name, ideals.get(name))

    @property
    def maximize(self) -> bool:
        return self.name in CLASS_SCORES

    def objective(self, value: float) -> float:
        """Return the number to maximize or minimize: the value, or its distance from the ideal."""
        return value if self.ideal is None else abs(value - self.ideal)

    def cost(self, value: float) -> float:
        """Return a number for which lower is better. A value that is not finite is the worst."""
        if not isfinite(value):
            return inf
        return -value if self.maximize else self.objective(value)
