"""The `solver` section: an update rule and a schedule, each with the keys that apply to it."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.common.wording import listing
from trainnet.netcfg.fields import Count, Fraction, Natural, NonNegative, Number, Positive, Spec
from trainnet.netcfg.geometry import Rule

Schedule = Literal[
    "fixed", "step", "multistep", "exp", "inv", "poly", "sigmoid", "cosine", "one_cycle"
]

# The keys that apply to each choice, with PyTorch's defaults. A key with None must be given.
RULE_KEYS: dict[str, dict[str, Any]] = {
    "sgd": {"learning_rate": 1e-3, "momentum": 0.0},
    "nesterov": {"learning_rate": 1e-3, "momentum": 0.9},
    "adagrad": {"learning_rate": 1e-2, "epsilon": 1e-10},
    "rmsprop": {"learning_rate": 1e-2, "momentum": 0.0, "alpha": 0.99, "epsilon": 1e-8},
    "adadelta": {"learning_rate": 1.0, "rho": 0.9, "epsilon": 1e-6},
    "adam": {"learning_rate": 1e-3, "betas": (0.9, 0.999), "epsilon": 1e-8},
    "adamw": {"learning_rate": 1e-3, "betas": (0.9, 0.999), "epsilon": 1e-8, "weight_decay": 1e-2},
}
SCHEDULE_KEYS: dict[str, dict[str, Any]] = {
    "fixed": {},
    "step": {"gamma": 0.1, "stepsize": None},
    "multistep": {"gamma": 0.1, "stepvalue": None},
    "exp": {"gamma": None},
    "inv": {"gamma": None, "power": None},
    "poly": {"power": 1.0},
    "sigmoid": {"gamma": None, "stepsize": None},
    "cosine": {},
    "one_cycle": {},
}


class SolverSpec(Spec):
    """How gradients change the weights. The rules and their defaults are PyTorch's."""

    type: Rule = Field("sgd", description="The update rule.")
    learning_rate: NonNegative | None = Field(None, description="The rate before the schedule.")
    momentum: Fraction | None = Field(
        None, description="The fraction of the last update that is kept."
    )
    betas: tuple[Fraction, Fraction] | None = Field(
        None, description="Decay of the gradient's mean and of its square's."
    )
    alpha: Fraction | None = Field(None, description="Decay of the squared gradient's mean.")
    rho: Fraction | None = Field(None, description="Decay of both running means.")
    epsilon: Positive | None = Field(None, description="Keeps the divisor above 0.")
    weight_decay: NonNegative = Field(0, description="L2 penalty; decoupled in `adamw`.")
    l1: NonNegative = Field(0, description="Adds `l1 * sign(weight)` to the gradient.")
    clip_norm: Positive | None = Field(
        None, description="Scale all gradients together down to this norm, before the penalties."
    )
    accumulate: Count = Field(1, description="Batches that make one step.")
    average: Fraction | None = Field(
        None, description="Decay of a weight average, which is what gets scored and saved."
    )
    warmup_steps: Natural = Field(0, description="Steps of linear warm-up before the schedule.")
    schedule: Schedule = Field("fixed", description="How the rate changes with each step.")
    gamma: Number | None = Field(None, description="The schedule's factor.")
    power: NonNegative | None = Field(None, description="The schedule's exponent.")
    stepsize: Count | None = Field(None, description="Steps between drops, or to the midpoint.")
    stepvalue: tuple[Natural, ...] | None = Field(None, description="The steps of the drops.")

    def review(self) -> Iterator[Diagnostic]:
        yield from self._review_keys("type", self.type, RULE_KEYS)
        yield from self._review_keys("schedule", self.schedule, SCHEDULE_KEYS)
        if self.gamma is not None and self.gamma < 0 and self.schedule != "sigmoid":
            yield key_error("gamma", f"solver `gamma` must be at least 0, got {self.gamma:g}")

    def _review_keys(
        self, selector: str, chosen: str, table: dict[str, dict[str, Any]]
    ) -> Iterator[Diagnostic]:
        """Yield an error for each key that the chosen rule or schedule lacks or does not use."""
        for key in self.config_keys():
            users = [name for name, keys in table.items() if key in keys]
            given = getattr(self, key) is not None
            if given and users and chosen not in users and key != "weight_decay":
                advice = f"remove it; it applies to {listing(users)}"
                if key == "momentum" and "betas" in table[chosen]:
                    advice = f"write `betas: [{self.momentum}, 0.999]`"
                message = f"solver `{key}` does not apply to `{selector}: {chosen}`"
                yield key_error(key, message, advice)
            elif not given and chosen in users and table[chosen][key] is None:
                message = f"solver `{selector}: {chosen}` needs `{key}`"
                yield key_error(selector, message, type(self).model_fields[key].description)

    def with_defaults(self) -> "SolverSpec":
        """Return a copy with the defaults of its rule and its schedule filled in."""
        defaults = RULE_KEYS[self.type] | SCHEDULE_KEYS[self.schedule]
        missing = {
            key: value
            for key, value in defaults.items()
            if not self.given(key) or getattr(self, key) is None
        }
        return self.model_copy(update=missing)
