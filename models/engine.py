"""Binds plans to one backend's buffers, and moves tensors in and out of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from math import prod

import numpy as np

from trainnet.backends.interface import Array, Backend, Buffer, Program
from trainnet.backends.ops import Clock, Op, Tensor
from trainnet.backends.shortage import LOWER_BATCH
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples
from trainnet.data.scaling import Scaler
from trainnet.models import streaming
from trainnet.netcfg.geometry import Precision
from trainnet.network.memory import Block
from trainnet.network.parameters import Parameter, Role
from trainnet.network.plan import Plan

LOWER_MEMORY = f"{LOWER_BATCH}, or make the network smaller"

State = dict[str, Array]  # by state_dict name, in PyTorch's layouts
Sources = dict[str, Buffer] | streaming.HostArrays


class Engine:
    """Holds the buffers of a run. Plans that name the same tensor share it."""

    def __init__(self, backend: Backend, scaler: Scaler, seed: int = 0) -> None:
        self.backend = backend
        self.scaler = scaler
        self.seed = seed
        self.buffers: dict[str, Buffer] = {}
        self._places: dict[str, tuple[Buffer, int]] = {}  # each tensor's block, and its offset
        self._source_buffers: dict[int, tuple[Array, Buffer]] = {}
        self._temporaries: list[Buffer] = []

    def place(self, plan: Plan) -> None:
        """Give each tensor of `plan` a buffer, and write the plan's constants."""
        blocks = [block for block in plan.blocks if not self._holds(block.members[-1][0])]
        spares = self._spares(plan, blocks)
        needed = sum(block.nbytes for block, spare in zip(blocks, spares, strict=True) if not spare)
        self.backend.require_memory(needed, "the network", LOWER_MEMORY)
        for block, spare in zip(blocks, spares, strict=True):
            buffer = spare or self.backend.allocate(block.size, block.dtype)
            if block.is_zeroed:
                self.backend.write(buffer, np.zeros(block.size, block.dtype))
            elif not spare:
                self._temporaries.append(buffer)
            for tensor, offset in block.members:
                self.buffers[tensor.name] = buffer.part(offset, tensor.size)
                self._places[tensor.name] = buffer, offset
        for tensor, make in plan.constants.items():
            self.write(tensor, make(self.seed))
        self.write(plan.gather.center, np.array(self.scaler.center))
        self.write(plan.gather.scale, 1 / np.array(self.scaler.spread))

    def _spares(self, plan: Plan, blocks: list[Block]) -> list[Buffer | None]:
        """Find, for each new block, an earlier plan's temporary that it can reuse, or None.

        This is safe because plans run one at a time, and a temporary is dead once its plan has run.
        """
        lasts = (block.members[-1][0] for block in plan.blocks)
        taken = {self.buffers[tensor.name].address for tensor in lasts if self._holds(tensor)}
        free: dict[tuple[int, str], list[Buffer]] = defaultdict(list)
        for buffer in reversed(self._temporaries):
            if buffer.address not in taken:
                free[buffer.size, buffer.dtype].append(buffer)
        alike = ([] if block.is_zeroed else free[block.size, block.dtype] for block in blocks)
        return [buffers.pop() if buffers else None for buffers in alike]

    def pinned_view(self) -> "Engine":
        """Return a view that keeps these buffers when a later plan takes over their names."""
        view = copy(self)
        view.buffers = dict(self.buffers)
        view._places = dict(self._places)
        return view

    def _holds(self, tensor: Tensor) -> bool:
        buffer = self.buffers.get(tensor.name)
        return buffer is not None and (buffer.size, buffer.dtype) == (tensor.size, tensor.dtype)

    def write(self, tensor: Tensor, values: Array) -> None:
        self.backend.write(self.buffers[tensor.name], values)

    def read(self, tensor: Tensor, rows: int | None = None) -> Array:
        """Read the whole tensor, or its first `rows`."""
        shape = tensor.shape if rows is None else (rows, *tensor.shape[1:])
        buffer = self.buffers[tensor.name].part(0, prod(shape))
        return self.backend.read(buffer).reshape(shape)

    def read_together(self, tensors: Iterable[Tensor]) -> list[Array]:
        """Read tensors as flat arrays, with one transfer for all that lie in the same block."""
        blocks: dict[int, Array] = {}
        found = []
        for tensor in tensors:
            block, offset = self._places[tensor.name]
            if block.address not in blocks:
                blocks[block.address] = self.backend.read(block)
            found.append(blocks[block.address][offset : offset + tensor.size])
        return found

    def load(self, parameters: Iterable[Parameter], state: State, role: Role = "weight") -> None:
        for parameter in parameters:
            self.write(parameter.tensor(role), parameter.to_inside(state[parameter.name]))

    def state(self, parameters: Sequence[Parameter], role: Role = "weight") -> State:
        values = self.read_together(parameter.tensor(role) for parameter in parameters)
        return {p.name: p.to_outside(inside) for p, inside in zip(parameters, values, strict=True)}

    def sources(self, plan: Plan, raw_data: RawData, samples: Samples | None = None) -> Sources:
        """Put the data on the device, and return its buffers. All splits use the same copy.

        Data that the device has no room for stays on the host, and is streamed from there.
        """
        arrays = {
            "source.inputs": raw_data.inputs,
            "source.lengths": raw_data.lengths,
            "source.targets": samples.targets if samples else None,
            "source.class_weights": samples.class_weights if samples else None,
            "source.loss_weights": samples.loss_weights if samples else None,
            "source.anchors": samples.anchors if samples else None,
        }
        wanted = {t.name: values for t in plan.sources if (values := arrays[t.name]) is not None}
        new = [values for values in wanted.values() if id(values) not in self._source_buffers]
        if streaming.must_stream(self.backend, plan, new):
            return streaming.HostArrays(wanted)
        for values in new:
            if id(values) not in self._source_buffers:  # one array may have two names
                needed = self.backend.bytes_to_upload(values)
                self.backend.require_memory(needed, "the data", "use fewer samples")
                self._source_buffers[id(values)] = values, self.backend.upload(values)
        return {name: self._source_buffers[id(values)][1] for name, values in wanted.items()}

    def compile(
        self, ops: Sequence[Op], sources: Sources, precision: Precision = "float32"
    ) -> Program:
        if isinstance(sources, streaming.HostArrays):
            return sources.compile(self.backend, ops, self.buffers, precision)
        return self.backend.compile(ops, {**self.buffers, **sources}, precision)

    def feed(self, plan: Plan, order: Array, batches_before: int = 0) -> None:
        """Rewind the clock to a new feed. `order` is [batches, batch]."""
        clock = np.zeros(len(Clock), np.int32)
        clock[Clock.FIRST] = batches_before % 2**30
        self.write(plan.gather.clock, clock)
        self.write(plan.gather.order, order)
