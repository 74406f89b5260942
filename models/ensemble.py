"""Joins trained models into an ensemble, which is a model that predicts their mean."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from trainnet.common.errors import ConfigError, DataError
from trainnet.models.model_file import Model
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import WindowedSpec


def ensemble_of(members: Sequence[Model]) -> Model:
    """Join models that read the same columns and predict the same things.

    The ensemble reads data as the member with the highest `demands` does, so that it has all that
    any member needs.
    """
    widest = max(members, key=lambda member: demands(member.config))
    config = widest.config
    data = config.data
    if data and any(is_relative(member.config) for member in members):
        data = data.model_copy(update={"relative": True})
    train = config.train.model_copy(update={"members": len(members)})
    config = replace(config, data=data, train=train)
    return replace(widest, config=config, state={}, members=tuple(members))


def demands(config: Config) -> tuple[int, float]:
    """Rank what a member asks of the data: a longer window, then fewer numbers to look up."""
    return window_of(config), -(config.embedded_count or inf)


def window_of(config: Config) -> int:
    """Return the rows of the data that make one sample."""
    return config.data.window if isinstance(config.data, WindowedSpec) else 1


def is_relative(config: Config) -> bool:
    return isinstance(config.data, WindowedSpec) and config.data.relative


def fitted_like(member: Config, fitted: Config) -> Config:
    """Adapt a member's config to the samples that `fitted`, the ensemble's, has been adapted to."""
    # Members may see the same samples in different ways, such as a vector and a sequence.
    ours = member.input.size, member.input.shortest
    if isinstance(member.data, WindowedSpec) or ours == (fitted.input.size, fitted.input.shortest):
        return member
    draft = replace(member.draft, input=fitted.draft.input, diagnostics=Diagnostics())
    try:
        adapted = resolve(draft, fitted.facts, member)
    except ConfigError:
        pass
    else:
        pairs = zip(leaves(member.layers), leaves(adapted.layers), strict=True)
        if all(old.parameter_shapes == new.parameter_shapes for old, new in pairs):
            return adapted
    raise DataError(f"a member takes {member.input}, and does not fit samples of {fitted.input}")
