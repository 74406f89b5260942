"""What the user asks of `init`, and the config keys that this sets."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainnet.common.errors import InputError

if TYPE_CHECKING:  # `--help` loads this module, and must not wait for pydantic
    from trainnet.netcfg.parsing.overrides import Override

DEFAULT_QUANTILES = "0.1,0.5,0.9"


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `init`, as text. Their values are checked like those of a config."""

    target: Sequence[str] = ()
    horizon: str | None = None
    every: str | None = None
    quantiles: str | None = None
    settings: Sequence[str] = ()  # each is `dotted.key=value`
    from_scratch: bool = False  # use no published weights

    def overrides(self) -> "list[Override]":
        from trainnet.netcfg.parsing.overrides import Override

        overrides = []
        if self.target:
            names = json.dumps(self.target, ensure_ascii=False)
            overrides.append(Override("data.target", names, "--target"))
        if self.horizon:
            overrides.append(Override("data.horizon", self.horizon, "--horizon"))
        if self.every:
            overrides.append(Override("data.resample.every", self.every, "--every"))
        if self.quantiles:
            overrides.append(Override("loss", _quantile_loss(self.quantiles), "--quantiles"))
        return [*overrides, *map(Override.of_setting, self.settings)]


def _quantile_loss(listed: str) -> str:
    """Return the `loss` section for fractions such as `0.1,0.9`, or percentages such as `10,90`."""
    try:
        quantiles = [float(word) for word in re.split(r"[\s,;%]+", listed.strip("[] %"))]
    except ValueError as error:
        message = f"`--quantiles` takes a list such as {DEFAULT_QUANTILES}, got `{listed}`"
        raise InputError(message) from error
    if min(quantiles) >= 1:
        quantiles = [percentage / 100 for percentage in quantiles]
    return f"{{type: quantile, quantiles: {sorted({*quantiles, 0.5})}}}"
