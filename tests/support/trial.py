"""A case with its data and weights, run through trainnet's own plans."""

import zlib
from contextlib import ExitStack
from unittest import mock

import numpy as np

from trainnet.backends import hashing
from trainnet.common.errors import Source
from trainnet.data.dataset import Dataset, describe
from trainnet.data.raw_data import RawData
from trainnet.data.samples import fit_scalers, samples_of
from trainnet.data.splits import Split
from trainnet.models.engine import Engine
from trainnet.models.forward import Forward, source_layout
from trainnet.models.scoring.scores import Scorer
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.resolving import resolve
from trainnet.network.layers import dropout, rnn
from trainnet.network.parameters import Order
from trainnet.network.plan import training_plan
from trainnet.training.stepper import Stepper


def draft_of(text):
    return parse_draft(Source("case.yaml", text))


class Trial:
    """There are two batches an epoch, and the second is smaller."""

    def __init__(self, case, precision="float32", data="{source: mnist, normalize: none}"):
        self.case, random = case, np.random.default_rng(zlib.crc32(case.name.encode()))
        text = f"""
            input: {{shape: {list(case.shape)}, sequence: {case.sequence}}}
            layers: {case.layers}
            loss: {case.loss}
            solver: {case.solver}
            train: {{batch_size: {case.batch}, shuffle: false, precision: {precision}}}
        """
        bare = resolve(draft_of(text), None)
        count, output = case.batch + max(case.batch * 2 // 3, 2), bare.output
        self.x = random.standard_normal((count, *case.shape), np.float32)
        if case.numbers:
            self.x = random.integers(case.numbers, size=self.x.shape).astype(np.float32)
        classes = tuple(map(str, range(output.channels))) if bare.loss.for_classes else None
        if classes:
            self.y = random.integers(len(classes), size=(count, *output.axes[: output.is_sequence]))
        else:
            axes = (*output.axes[:-1], output.axes[-1] // bare.loss.outputs_each)
            self.y = random.standard_normal((count, *axes), np.float32)
            if bare.loss.link:
                self.y = np.floor(np.abs(self.y) * 2) if bare.loss.link == "exp" else self.y > 0
                self.y = self.y.astype(np.float32)
        self.lengths = None
        if case.shortest:
            self.lengths = random.integers(case.shortest, case.shape[0] + 1, count, np.int32)
            self.lengths[-2:] = case.shortest, case.shape[0]
            self.x[np.arange(case.shape[0]) >= self.lengths[:, None]] = np.nan
        self.raw_data = RawData.of("the case", self.x, self.y, lengths=self.lengths)
        draft = draft_of(f"{text.rstrip()}\n            data: {data}")
        self.config = resolve(draft, describe(self.raw_data, None, classes))
        ids = np.arange(count, dtype=np.int32)
        dataset = Dataset(draft.data, self.raw_data, None, self.config.facts, Split(ids, [], []))
        self.scalers = fit_scalers(dataset, self.config)
        self.samples = samples_of(self.raw_data, self.config, self.scalers)
        self.plan, self.dropouts = self._plan()
        self.start = {p.name: p.initial(1) for p in self.plan.parameters}
        for parameter in self.plan.parameters:
            if parameter.is_constant:
                self.start[parameter.name] += random.uniform(-0.4, 0.4, parameter.shape)

    def _plan(self):
        """The plan, and how the values lie that each dropout draws for."""
        dropouts, original = {}, dropout.emit_dropout

        def spy(builder, value, probability, seed, name, spatial=False):
            out = original(builder, value, probability, seed, name, spatial)
            dropouts[name] = probability, seed, spatial, out.shape, out.order
            return out

        with ExitStack() as patches:
            for module in (dropout, rnn):
                patches.enter_context(mock.patch.object(module, "emit_dropout", spy))
            layout = source_layout(self.config, self.raw_data)
            return training_plan(self.config, self.case.batch, layout), dropouts

    def ids(self, step):
        ids = range(len(self.x))
        return ids[self.case.batch :] if step % 2 else ids[: self.case.batch]

    def inputs(self, ids):
        """As the references take them: [real steps, *dims] each."""
        x = self.x.astype(np.float64)
        if not self.case.sequence:
            return [x[i][None] for i in ids]
        return [x[i, : None if self.lengths is None else self.lengths[i]] for i in ids]

    def targets(self, ids):
        return [self.y[i] if self.config.output.is_sequence else self.y[i][None] for i in ids]

    def masks(self, step):
        """trainnet's dropout factors, worked out from the Dropout op's description."""

        def mask(name, slot):
            probability, seed, spatial, shape, order = self.dropouts[name]
            layer_key = hashing.key_of(self.config.train.seed if seed is None else seed, name)
            key = hashing.mix(layer_key + int(hashing.mix(step)[0]))[0]
            order = Order.plain(shape.channels) if spatial else order
            size = (shape.steps or 1) * order.outer * order.channels * order.positions
            kept = hashing.draws(key, size, slot * size) >= int(probability * 2**32)
            kept = kept.reshape(-1, order.positions, order.channels).transpose(0, 2, 1)
            dims = (shape.channels, *[1] * (len(shape.dims) - 1)) if spatial else shape.dims
            return kept.reshape(-1, *dims) / (1 - probability)

        return mask

    def bind(self, backend):
        self.engine = Engine(backend, self.scalers.inputs, self.config.train.seed)
        self.stepper = Stepper(self.engine, self.config, self.plan, self.samples)
        self.engine.load(self.plan.parameters, self.start)
        return self

    def train(self, steps):
        """The mean loss of each step."""
        stretches = [self.stepper.run(step, 1) for step in steps]
        return [float(done.loss_sums[0] / done.target_counts[0]) for done in stretches]

    def state(self, role="weight"):
        parameters = [p for p in self.plan.parameters if p.is_trained or role == "weight"]
        return self.engine.state(parameters, role)

    def outputs(self):
        ((_, outputs),) = self.scorer().forward.outputs(self.samples.ids)
        return outputs

    def scorer(self, batch=None):
        forward = Forward(self.engine, self.config, self.samples.raw_data, batch or self.case.batch)
        return Scorer(forward, self.scalers, self.samples)
