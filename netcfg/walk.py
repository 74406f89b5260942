"""Carries a shape through the layers, and explains where it does not fit."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from math import prod

from trainnet.netcfg.draft import LayerDraft, leaf_drafts
from trainnet.netcfg.geometry import MAX_ELEMENTS
from trainnet.netcfg.layers.base import BlockSpec, ComposedSpec, Layer, leaves, length_after
from trainnet.netcfg.layers.embedding import EmbeddingSpec
from trainnet.netcfg.layers.linear import LinearSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.shapes import Shape, ShapeError

_WINDOWED = ("convolution", "pooling")
_FEW_FEATURES = 16

Named = list[tuple[str, LayerDraft]]


def _is_steps_first(first: int, second: int) -> bool:
    """Return whether two axes look more like many steps of a few features than the reverse."""
    return second <= _FEW_FEATURES and first >= 3 * second


def _channels_hint(shape: Shape, is_as_saved: bool = False) -> str | None:
    """Return advice for a sample whose channels seem to come last, or to be left out."""
    dims = shape.dims
    if len(dims) == 3 and dims[2] in (1, 3, 4) and min(dims[:2]) > 4:
        fix = f"did you mean {shape.with_dims(dims[2], *dims[:2])}?"
        if is_as_saved:  # another `input.shape` would scramble the pixels
            fix = "save the images with `numpy.moveaxis(x, -1, -3)`"
    elif len(dims) == 2 and dims[0] == dims[1] > 4 and is_as_saved and not shape.is_sequence:
        fix = f"for grey images, write `input: {{shape: {[1, *dims]}}}`"
    elif len(dims) == 2 and is_as_saved and not shape.is_sequence and _is_steps_first(*dims):
        fix = "if its first axis is time, write `input: {sequence: true}`"
    else:
        return None
    return f"channels come first: {shape} has {dims[0]} channels; {fix}"


class Walk:
    """A walk gives each layer its input and output shapes, from the first layer to the last.

    `outputs_for` gives the size of a last `linear` that leaves it out. It is None when errors in
    the data hide that size. `trained` are the layers of a model that is being fitted to new data,
    whose sizes no longer follow it.
    """

    def __init__(
        self,
        drafts: tuple[LayerDraft, ...],
        diagnostics: Diagnostics,
        outputs_for: Callable[[Shape], int] | None,
        facts: DataFacts | None,
        trained: tuple[Layer, ...] = (),
    ) -> None:
        self.diagnostics = diagnostics
        self.facts = facts
        self.trained_specs = {layer.name: layer.spec for layer in leaves(trained)}
        self.reads_input = True  # the next layer takes the network's own input
        self.outputs_for = outputs_for
        linears = [draft for draft in leaf_drafts(drafts) if isinstance(draft.spec, LinearSpec)]
        self.last_linear = linears[-1] if linears else None
        self.history: list[Shape] = []
        self.frozen_block: str | None = None  # the outermost one around the next layer
        self.warned_of: set[str] = set()
        self.no_sequence = False  # once a sequence has ended, no layer starts another
        self.channels_hint: str | None = None  # set while a shape seems to be channels last

    def start(
        self, drafts: tuple[LayerDraft, ...], shape: Shape | None, is_as_saved: bool
    ) -> tuple[tuple[Layer, ...], Shape | None]:
        """Return the layers with their shapes, and the network's output shape.

        `is_as_saved` says that `shape` is the data's own, and not another view of it.
        """
        self.channels_hint = _channels_hint(shape, is_as_saved) if shape else None
        return self.chain([(draft.name, draft) for draft in drafts], shape)

    def chain(self, named: Named, shape: Shape | None) -> tuple[tuple[Layer, ...], Shape | None]:
        """Pass a shape through consecutive layers.

        After an error the shape is None, until a `linear` with an `output_size` fixes it again.
        """
        layers = []
        for name, draft in named:
            if shape is None:
                spec = draft.spec
                if self.no_sequence and isinstance(spec, LinearSpec) and spec.output_size:
                    shape = Shape((spec.output_size,))
                    self.history = []
                continue
            self.no_sequence = not shape.is_sequence
            if shape not in self.history[-1:]:
                self.history.append(shape)
            layer = self.place(name, draft, shape)
            self.reads_input = False
            if layer:
                layers.append(layer)
            shape = layer.output if layer else None
        return tuple(layers), shape

    def place(self, name: str, draft: LayerDraft, shape: Shape) -> Layer | None:
        """Return one layer with its shapes, or None when it has an error."""
        spec = draft.spec
        if spec is None:
            return None
        if draft is self.last_linear and isinstance(spec, LinearSpec) and not spec.output_size:
            if self.outputs_for is None:
                return None
            spec = spec.model_copy(update={"output_size": self.outputs_for(shape) or None})
        if isinstance(spec, EmbeddingSpec) and not spec.count and self.outputs_for is None:
            return None
        if isinstance(spec, ComposedSpec):
            spec = self.trained_specs.get(name, spec)
        if self.frozen_block and "frozen" in spec.config_keys():
            spec = spec.model_copy(update={"frozen": True})
            self.warn_if_thawed(name, draft)
        try:
            if isinstance(spec, BlockSpec):
                return self.block(name, draft, spec, shape)
            if isinstance(spec, EmbeddingSpec) and not self.reads_input:
                raise ShapeError(
                    "needs the whole numbers of the network's input, but follows another layer",
                    help="make it the first layer",
                )
            if isinstance(spec, ComposedSpec):
                spec = spec.settled(shape, self.facts)
            layer = Layer(name, spec, shape, spec.output_shape(shape))
            _check_size(layer)
        except ShapeError as error:
            advice = error.help
            if error.too_small:
                way = " -> ".join(map(str, self.history[-12:]))
                earlier = f"the shapes on the way here: {way}; " if len(self.history) > 1 else ""
                advice = f"{earlier}{self.channels_hint or advice}"
            elif spec.type in _WINDOWED and _channels_hint(shape, True):
                advice = self.channels_hint or advice
            message = f"{spec.type} `{name}` {error.message}"
            self.diagnostics.error(
                f"{draft.key}.{error.key}", draft.span(error.key), message, advice
            )
            return None
        if spec.type == "reshape":
            self.channels_hint = _channels_hint(layer.output)
        elif spec.type in _WINDOWED and self.channels_hint and _channels_hint(shape, True):
            message = f"{spec.type} `{name}` reads {shape} as {shape.channels} channels"
            self.warn_once("channels", draft, "type", message, self.channels_hint)
        elif isinstance(spec, EmbeddingSpec) and self.facts and self.facts.largest_input == 1:
            message = f"embedding `{name}` gets only the numbers 0 and 1"
            advice = "text is one-hot already: start with a `linear`, or number the words from 0"
            self.diagnostics.warn(draft.key, draft.span(), message, advice)
        return layer

    def warn_if_thawed(self, name: str, draft: LayerDraft) -> None:
        """Warn of a `frozen: false` that the frozen block around the layer overrules."""
        if "frozen" in draft.node.items and draft.node.at("frozen").value is False:
            message = f"`{name}` stays frozen, since its block `{self.frozen_block}` is"
            advice = "take `frozen` off the block, and set it on the layers that must not learn"
            self.warn_once(f"frozen {self.frozen_block}", draft, "frozen", message, advice)

    def warn_once(self, topic: str, draft: LayerDraft, key: str, message: str, advice: str) -> None:
        """Warn at a layer's key, unless an earlier layer has had a warning on this topic."""
        if topic not in self.warned_of:
            self.warned_of.add(topic)
            self.diagnostics.warn(draft.key, draft.span(key), message, advice)

    def block(self, name: str, draft: LayerDraft, spec: BlockSpec, shape: Shape) -> Layer | None:
        """Return a block with every repeat of its layers written out and named."""
        *named_branches, named_after = _named_lists(name, draft)
        outer_block = self.frozen_block
        if spec.frozen and not outer_block:
            self.frozen_block = name
        try:
            history = self.history
            reads_input = self.reads_input
            walked = []
            for named in named_branches:
                self.history = list(history)
                self.reads_input = reads_input
                walked.append(self.chain(named, shape))
            outputs = [output for _, output in walked if output]
            if len(outputs) < len(walked):
                return None
            merged = spec.merged_shape(outputs)
            branches = tuple(layers for layers, _ in walked)
            _check_lengths(spec, shape, branches)
            self.reads_input = False
            after, output = self.chain(named_after, merged)
        finally:
            self.frozen_block = outer_block
        return Layer(name, spec, shape, output, branches, after) if output else None


def _named_lists(name: str, block: LayerDraft) -> list[Named]:
    """Return a block's branches and its `after`, with every copy of each layer under its name.

    An unnamed layer's name is its number, which counts on through all of the lists.
    """
    copies = block.spec.repeat if isinstance(block.spec, SequentialSpec) else 1
    positions = count()
    numbers = count()
    lists: list[Named] = []
    for drafts in (*block.branches, block.after):
        is_unnamed = [draft.name == str(next(positions)) for draft in drafts]
        lists.append([])
        for copy in range(copies):
            for draft, takes_number in zip(drafts, is_unnamed, strict=True):
                number = next(numbers)
                own_name = f"{draft.name}_{copy}" if copies > 1 else draft.name
                lists[-1].append((f"{name}.{number if takes_number else own_name}", draft))
        copies = 1  # only the first list repeats
    uses = Counter(full_name for named in lists for full_name, _ in named)
    doubled = [full_name for full_name in uses if uses[full_name] > 1]
    if doubled:
        raise ShapeError(
            f"has two layers named `{doubled[0]}`, once `repeat` has named its copies",
            help="give the one outside `layers` another name",
            key="repeat",
        )
    return lists


def _check_lengths(spec: BlockSpec, shape: Shape, branches: tuple[tuple[Layer, ...], ...]) -> None:
    """Refuse branches that would give one sequence different lengths, if lengths vary.

    Their shapes have shown that they agree on the shortest and the longest.
    """
    if shape.shortest is None or shape.steps is None:
        return
    spread = shape.steps - shape.shortest
    sequences = [branch for branch in branches if not branch or branch[-1].output.is_sequence]
    outputs = [leaf.output for branch in sequences for leaf in leaves(branch)]
    if len(sequences) < 2 or all(
        (output.steps or 0) - (output.shortest or 0) == spread for output in outputs
    ):
        return
    for length in shape.lengths_to_compare:
        lengths = [length_after(branch, length) for branch in sequences]
        if min(lengths) < max(lengths):
            raise ShapeError(
                f"cannot merge a sequence of {length} steps: one path leaves it {min(lengths)} "
                f"steps, and another {max(lengths)}",
                help="give the paths the same `stride` and `rounding`, and pad each filter by half",
                key=spec.merge_key,
            )


def _check_size(layer: Layer) -> None:
    largest = max([layer.output.size, *map(prod, layer.parameter_shapes.values())])
    if largest > MAX_ELEMENTS:
        raise ShapeError(
            f"needs a tensor of {largest:,} values, and the limit is {MAX_ELEMENTS:,} "
            "(8 GiB of memory)",
            help="make the layer or its input smaller",
        )
