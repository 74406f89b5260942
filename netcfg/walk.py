"""Carries a shape through the layers, and explains where it does not fit."""

from collections.abc import Callable, Iterator
from math import prod

from trainnet.netcfg.draft import LayerDraft
from trainnet.netcfg.geometry import MAX_ELEMENTS
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.linear import LinearSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.shapes import Shape, ShapeError

_WINDOWED = ("convolution", "pooling")


def leaf_drafts(drafts: tuple[LayerDraft, ...]) -> Iterator[LayerDraft]:
    """Yield the layers in order, with each `sequential` replaced by the layers inside it."""
    for draft in drafts:
        yield from leaf_drafts(draft.children) if draft.children else (draft,)


def _channels_hint(shape: Shape, is_as_saved: bool = False) -> str | None:
    """Return advice for an image whose channels seem to come last, or to be left out."""
    dims = shape.dims
    if len(dims) == 3 and dims[2] in (1, 3, 4) and min(dims[:2]) > 4:
        fix = f"did you mean {shape.with_dims(dims[2], *dims[:2])}?"
        if is_as_saved:  # another `input.shape` would scramble the pixels
            fix = "save the images with `numpy.moveaxis(x, -1, -3)`"
    elif len(dims) == 2 and dims[0] == dims[1] > 4 and is_as_saved and not shape.is_sequence:
        fix = f"for grey images, write `input: {{shape: {[1, *dims]}}}`"
    else:
        return None
    return f"channels come first: {shape} has {dims[0]} channels; {fix}"


class Walk:
    """A walk gives each layer its input and output shapes, from the first layer to the last.

    `outputs_for` gives the size of a last `linear` that leaves it out. It is None when errors in
    the data hide that size.
    """

    def __init__(
        self,
        drafts: tuple[LayerDraft, ...],
        diagnostics: Diagnostics,
        outputs_for: Callable[[Shape], int] | None,
    ) -> None:
        self.diagnostics = diagnostics
        self.outputs_for = outputs_for
        linears = [draft for draft in leaf_drafts(drafts) if isinstance(draft.spec, LinearSpec)]
        self.last_linear = linears[-1] if linears else None
        self.history: list[Shape] = []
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

    def chain(
        self, named: list[tuple[str, LayerDraft]], shape: Shape | None
    ) -> tuple[tuple[Layer, ...], Shape | None]:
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
        try:
            if isinstance(spec, SequentialSpec):
                return self.sequential(name, draft, spec, shape)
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
            self.diagnostics.warn(draft.key, draft.span(), message, self.channels_hint)
        return layer

    def sequential(
        self, name: str, draft: LayerDraft, spec: SequentialSpec, shape: Shape
    ) -> Layer | None:
        """Return a block with every repeat of its layers written out and named."""
        named: dict[str, LayerDraft] = {}
        for copy in range(spec.repeat):
            for position, child in enumerate(draft.children):
                own_name = child.name
                if own_name == str(position):
                    own_name = str(copy * len(draft.children) + position)
                elif spec.repeat > 1:
                    own_name = f"{own_name}_{copy}"
                named[f"{name}.{own_name}"] = child
        children, output = self.chain(list(named.items()), shape)
        if output is None or not named:
            return None
        if spec.residual and output != shape:
            raise ShapeError(
                f"cannot add its input {shape} to its output {output}",
                help="with `residual`, keep the shape: `padding: same`, and as many outputs "
                "as inputs",
                key="residual",
            )
        return Layer(name, spec, shape, output, children)


def _check_size(layer: Layer) -> None:
    largest = max([layer.output.size, *map(prod, layer.parameter_shapes.values())])
    if largest > MAX_ELEMENTS:
        raise ShapeError(
            f"needs a tensor of {largest:,} values, and the limit is {MAX_ELEMENTS:,} "
            "(8 GiB of memory)",
            help="make the layer or its input smaller",
        )
