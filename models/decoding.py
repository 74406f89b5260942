"""Turns a network's outputs into what users see: probabilities, or amounts in the data's units."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.scaling import Scaler
from trainnet.netcfg.sections.loss import LossSpec


class Decoder:
    """Decodes float64 outputs [samples, steps, values]. `scaler` is that of the targets."""

    def __init__(self, loss: LossSpec, scaler: Scaler | None) -> None:
        self._has_amounts = scaler is not None
        self._quantiles = loss.outputs_each
        self._link = loss.link
        if scaler:
            self._center = np.reshape(scaler.center, (1, 1, -1, 1))
            self._spread = np.reshape(scaler.spread, (1, 1, -1, 1))

    def __call__(self, outputs: Array, levels: Array | None = None) -> Array:
        """Return probabilities, or amounts [samples, steps or horizon, targets, quantiles].

        With `relative`, `levels` [samples, targets] has each window's last targets. The quantiles
        are sorted, so that they never cross.
        """
        if not self._has_amounts:
            return probabilities(outputs)
        scaled = outputs.reshape(len(outputs), -1, self._center.size, self._quantiles)
        if self._link:
            scaled = np.exp(scaled if self._link == "exp" else -np.logaddexp(0, -scaled))
        if self._quantiles > 1:
            scaled = np.sort(scaled)
        base = self._center if levels is None else levels[:, None, :, None]
        amounts: Array = scaled * self._spread + base
        return amounts


def probabilities(logits: Array) -> Array:
    """Apply softmax along the last axis."""
    if logits.size == logits.shape[-1]:  # one row, where setting up a reduction is the main cost
        powers = np.exp(logits - logits.item(logits.argmax()))
        powers /= sum(powers.ravel().tolist())
    else:
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        powers /= powers.sum(-1, keepdims=True)
    return powers  # type: ignore[no-any-return]
