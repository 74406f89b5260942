"""A compiled forward pass with buffers of its own, into which any samples can be copied."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import Clock
from trainnet.models.decoding import Decoder
from trainnet.models.engine import Engine
from trainnet.models.forward import batched
from trainnet.network.plan import Plan

_FEED_VALUES = 1 << 20  # inputs that are copied to the device at one time
_REWOUND = np.zeros(len(Clock), np.int32)


class LoadedNetwork:
    """Runs a scoring plan that `engine` has placed and holds the weights of.

    A sample is `window` rows of the plan's source. The device is used only while `lock` is held.
    """

    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        window: int,
        output_steps: int,
        decode: Decoder,
        lock: AbstractContextManager[object],
    ) -> None:
        self._engine = engine
        self._plan = plan
        self._decode = decode
        self._lock = lock
        self._window = window
        self._output_steps = output_steps
        backend = engine.backend
        gather = plan.gather
        self._sample_size = window * gather.source_stride
        batches = min(_FEED_VALUES // (plan.batch * self._sample_size), plan.feed_rows)
        self._capacity = max(batches, 1) * plan.batch
        self._inputs = backend.allocate(self._capacity * self._sample_size, gather.source.dtype)
        self._lengths = backend.allocate(self._capacity, "int32")
        sources = {gather.source.name: self._inputs}
        if gather.source_lengths:
            sources[gather.source_lengths.name] = self._lengths
        self._program = engine.compile(plan.ops, sources)
        self._write_clock = backend.writer(engine.buffers[gather.clock.name])
        self._count = 0  # the number of samples that the feed is set up for

    def __call__(
        self, x: Array, lengths: Array | None = None, levels: Array | None = None
    ) -> Array:
        """Predict for the samples `x`, in their own units. `Decoder` explains the result."""
        if len(x) > self._capacity:
            parts = (np.s_[at : at + self._capacity] for at in range(0, len(x), self._capacity))
            return np.concatenate(
                [self(x[part], _part(lengths, part), _part(levels, part)) for part in parts]
            )
        with self._lock:
            if len(x) != self._count:
                self._set_up_feed(len(x))
            self._write_inputs(x.ravel())
            if lengths is not None:
                self._write_lengths(lengths)
            self._write_clock(_REWOUND)
            self._program.run(self._batches)
            outputs = self._read_outputs().astype(np.float64)
        return self._decode(outputs, levels)

    def _set_up_feed(self, count: int) -> None:
        engine = self._engine
        plan = self._plan
        backend = engine.backend
        self._count = 0  # in case Ctrl-C leaves this half done
        order = batched(np.arange(count) * self._window, plan.batch)
        engine.feed(plan, order)
        self._batches = len(order)
        self._write_inputs = backend.writer(self._inputs.part(0, count * self._sample_size))
        self._write_lengths = backend.writer(self._lengths.part(0, count))
        results = engine.buffers[plan.results.name].part(0, count * plan.results.shape[-1])
        self._read_outputs = backend.reader(results, (count, self._output_steps, -1))
        self._count = count


class MeanNetwork:
    """Predicts the mean of an ensemble's members.

    Each comes with the rows that it skips at a window's start, and whether it takes `levels`.
    """

    def __init__(
        self, members: "Sequence[tuple[Network, int, bool]]", lock: AbstractContextManager[object]
    ) -> None:
        self._members = members
        self._lock = lock

    def __call__(
        self, x: Array, lengths: Array | None = None, levels: Array | None = None
    ) -> Array:
        each = (
            network(x[:, skipped:], lengths, levels if is_relative else None)
            for network, skipped, is_relative in self._members
        )
        with self._lock:
            total: Array = sum(each, next(each))
        return total / len(self._members)


Network = LoadedNetwork | MeanNetwork


class BucketNetwork:
    """Runs each sequence in the first of `networks` that holds it. Their keys are their steps."""

    def __init__(self, networks: dict[int, Network], output_steps: int | None) -> None:
        self._networks = networks
        self._output_steps = output_steps  # of the longest, if the outputs are sequences

    def __call__(self, x: Array, lengths: Array | None) -> Array:
        assert lengths is not None
        numbers = np.searchsorted(list(self._networks), lengths)
        found = []
        for number, (steps, network) in enumerate(self._networks.items()):
            places = np.flatnonzero(numbers == number)
            if len(places):
                found.append((places, network(x[places, :steps], lengths[places])))
        shape = found[0][1].shape
        padded = np.zeros((len(x), self._output_steps or shape[1], *shape[2:]))
        for places, outputs in found:
            padded[places, : outputs.shape[1]] = outputs
        return padded


def _part(values: Array | None, part: slice) -> Array | None:
    return None if values is None else values[part]
