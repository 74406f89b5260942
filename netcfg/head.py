"""Checks that the end of a network, its loss and the data's targets belong together."""

from collections.abc import Iterator
from math import inf, prod

from trainnet.common.wording import counted, listing
from trainnet.netcfg.draft import Draft, LayerDraft
from trainnet.netcfg.layers.base import Layer, length_after
from trainnet.netcfg.layers.linear import LinearSpec
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.sections.loss import CrossEntropySpec, DistanceSpec, LossSpec, WeightedLossSpec
from trainnet.netcfg.shapes import Shape

_RANGES = {
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, inf),
    "softplus": (0, inf),
    "log_softmax": (-inf, 0),
}
_SOFTMAXES = ("softmax", "log_softmax")
_RESIZING = (
    "linear",
    "convolution",
    "pooling",
    "upsample",
    "rnn",
    "reshape",
    "flatten",
    "parallel",
    "embedding",
)


def final_draft(drafts: tuple[LayerDraft, ...]) -> LayerDraft:
    """Return the layer whose output is the network's."""
    last = drafts[-1]
    if last.spec and last.after:
        return final_draft(last.after)
    if last.spec and len(last.branches) == 1 and last.children:
        return final_draft(last.children)
    return last


def _trunk(drafts: tuple[LayerDraft, ...]) -> Iterator[LayerDraft]:
    """Yield the layers that follow one another. A `parallel` counts as one, since it merges."""
    for draft in drafts:
        is_sequential = draft.children and "branches" not in draft.node.items
        yield from _trunk(draft.children) if is_sequential else (draft,)


def default_loss(draft: Draft, facts: DataFacts | None) -> LossSpec:
    """Return cross entropy for classes, else MSE. Without data, a final softmax means classes."""
    if facts:
        has_classes = facts.classes is not None
    else:
        final = final_draft(draft.layers).spec
        has_classes = final is not None and final.type in _SOFTMAXES
    if has_classes:
        return CrossEntropySpec(type="cross_entropy")
    return DistanceSpec(type="mse")


def outputs_needed(facts: DataFacts, loss: LossSpec | None, output: Shape) -> int:
    """Return how many values the network must give for a sample, or for each of its steps."""
    if facts.classes is not None:
        return len(facts.classes)
    per_step = output.is_sequence and facts.target_shape[:1] == (output.steps,)
    targets = prod(facts.target_shape[1:] if per_step else facts.target_shape)
    return targets * (loss.outputs_each if loss else 1)


def check_loss(draft: Draft, loss: LossSpec, facts: DataFacts | None) -> bool:
    """Check the loss against the data and the final layer.

    Return False when the loss is of the wrong kind, so that the output cannot be judged.
    """
    final = final_draft(draft.layers)
    if facts and facts.reconstructs and not _check_autoencoder_loss(draft, loss):
        return False
    if facts and facts.classes is not None and not loss.for_classes:
        message = f"the loss `{loss.type}` is for numbers, but the data has classes"
        draft.error("loss", message, "write `loss: cross_entropy`")
        return False
    if facts and facts.classes is None and loss.for_classes:
        message = f"the loss `{loss.type}` is for classes, but the targets are continuous numbers"
        draft.error("loss", message, "write `loss: mse`")
        return False
    if loss.link and getattr(draft.data, "relative", False):
        message = f"the loss `{loss.type}` needs the targets as they are, but they are `relative`"
        draft.error("data.relative", message, "remove it")
    if final.spec is None:
        return True
    if loss.type == "nll" and final.spec.type not in _SOFTMAXES:
        draft.error(
            "loss",
            f"the loss `nll` needs a final `log_softmax` or `softmax`, not `{final.spec.type}`",
            "add `- log_softmax` as the last layer, or write `loss: cross_entropy`",
        )
    if loss.for_classes:
        _check_class_scores(draft, final)
    elif loss.link:
        _check_link(draft, loss, final, final.spec.type)
    elif facts and draft.data and final.spec.type in _RANGES:
        _check_range(draft, final, final.spec.type, facts.target_range, draft.data.normalize)
    return True


def _check_autoencoder_loss(draft: Draft, loss: LossSpec) -> bool:
    """Return whether the loss can compare outputs with inputs, and add an error if it cannot."""
    if loss.link == "sigmoid" and draft.data and draft.data.normalize != "minmax":
        message = f"the loss `{loss.type}` needs inputs from 0 to 1, as they are its targets"
        advice = "write `normalize: minmax` in `data`, or `loss: mse`"
    elif loss.for_classes or loss.type in ("quantile", "poisson"):
        message = f"the loss `{loss.type}` does not suit `target: input`"
        advice = "write `loss: mse`"
    elif isinstance(loss, WeightedLossSpec) and loss.class_weights:
        message = "with `target: input` there are no classes for `class_weights`"
        advice = "remove it"
    else:
        return True
    draft.error("loss", message, advice)
    return False


def _check_link(draft: Draft, loss: LossSpec, final: LayerDraft, kind: str) -> None:
    """Warn of a final activation that the loss's own function would follow."""
    usual = "sigmoid" if loss.link == "sigmoid" else "softplus"
    if kind in _RANGES and kind != usual:
        message = f"the loss `{loss.type}` applies `{loss.link}` itself, after this `{kind}`"
        advice = f"remove it, or end with `{usual}`: as it is, some targets cannot be reached"
        draft.diagnostics.warn(final.key, final.span(), message, advice)


def _check_class_weights(draft: Draft, loss: LossSpec, facts: DataFacts | None, size: int) -> None:
    """Check a list of weights against the `size` outputs of a step."""
    weights = loss.class_weights if isinstance(loss, WeightedLossSpec) else None
    size //= getattr(draft.data, "horizon", 1)
    if not isinstance(weights, tuple) or len(weights) == size:
        return
    wanted = counted(size, "class", "classes") if loss.for_classes else counted(size, "label")
    message = f"loss `class_weights` has {counted(len(weights), 'number')}, but there are {wanted}"
    advice = "give one for each, or write `balanced`"
    if facts and facts.classes:
        advice += f"; their order is {listing(facts.classes, 12)}"
    draft.error("loss.class_weights", message, advice)


def _changed_length(shape: Shape, layers: tuple[Layer, ...]) -> int | None:
    """Return a length that the layers do not keep, if the sequences vary in length."""
    lengths = shape.lengths_to_compare
    return next((length for length in lengths if length_after(layers, length) != length), None)


def check_step_targets(
    draft: Draft, facts: DataFacts, shape: Shape, layers: tuple[Layer, ...]
) -> None:
    """Check that a sequence with a target at each step gets as many outputs as it has steps."""
    if shape.steps != layers[-1].output.steps or facts.target_shape[:1] != (shape.steps,):
        return
    if length := _changed_length(shape, layers):
        final = final_draft(draft.layers)
        message = f"a sequence of {counted(length, 'step')} has a target at each, "
        message += f"but the network gives it {length_after(layers, length):,}"
        advice = "halving and then doubling changes an odd length; keep `stride: 1`, and let "
        advice += "`dilation` widen the view"
        draft.diagnostics.error(final.key, final.span(), message, advice)


def check_reconstruction(draft: Draft, shape: Shape, layers: tuple[Layer, ...]) -> None:
    """Check that an autoencoder's output, which has the right size, lies as its input does."""
    output = layers[-1].output
    if _changed_length(shape, layers):
        message = "the sequences vary in length, and the network does not give each its own back"
        advice = "keep the length in every layer: `padding: same`, and `output: sequence` on an rnn"
    elif output.dims not in (shape.dims, (output.step_size,)):
        message = f"the network ends with {output.described()}, but its input is {shape}"
        advice = f"with `target: input`, end it with the shape {shape}"
    else:
        return
    final = final_draft(draft.layers)
    draft.diagnostics.error(final.key, final.span(), message, advice)


def _check_class_scores(draft: Draft, final: LayerDraft) -> None:
    """Warn of activations that distort the class scores.

    A class loss applies a softmax of its own, and only a final one is folded into it.
    """
    for leaf in reversed(list(_trunk(draft.layers))):
        kind = leaf.spec.type if leaf.spec else ""
        if kind == "parallel" and all(map(_ends_with_softmax, leaf.branches)):
            message = "these branches end with `softmax`, and a second one follows their merge"
            advice = "remove theirs: a class loss applies its own"
            draft.diagnostics.warn(leaf.key, leaf.span(), message, advice)
        if kind not in (*_RANGES, "dropout", "reshape", "flatten"):
            return
        if kind == "softmax" and leaf is not final:
            message = "this `softmax` is not the last layer, so a second one follows it"
            advice = "move it to the end, or remove it: a class loss applies its own"
        elif kind in ("sigmoid", "tanh", "relu"):
            message = f"this `{kind}` limits the class scores, which slows or stops learning"
            advice = "remove it: a classifier ends with a `linear`, with one output for each class"
        else:
            continue
        draft.diagnostics.warn(leaf.key, leaf.span(), message, advice)


def _ends_with_softmax(drafts: tuple[LayerDraft, ...]) -> bool:
    spec = final_draft(drafts).spec if drafts else None
    return spec is not None and spec.type == "softmax"


def _check_range(
    draft: Draft, final: LayerDraft, kind: str, raw: tuple[float, float] | None, normalize: str
) -> None:
    """Warn when the final activation cannot reach all of the normalized targets."""
    low, high = _RANGES[kind]
    ranges = {"standard": (-inf, inf), "minmax": (0, 1), "none": raw or (low, high)}
    least, most = ranges[normalize]
    if low <= least and most <= high:
        return
    targets = f"run from {least:.2g} to {most:.2g}"
    if normalize == "standard":
        targets = "are standardized around 0 and fall outside that range"
    draft.diagnostics.warn(
        final.key,
        final.span(),
        f"the final `{kind}` gives values from {low:g} to {high:g}, but the targets {targets}",
        "remove it: a regression network ends with a `linear`",
    )


def check_output(draft: Draft, loss: LossSpec, facts: DataFacts | None, out: Shape | None) -> None:
    """Check the output's size against the targets, and blame the layer that sets that size."""
    leaves = list(_trunk(draft.layers))
    sizing = next(
        (leaf for leaf in reversed(leaves) if not leaf.spec or leaf.spec.type in _RESIZING),
        leaves[-1],
    )
    spec = sizing.spec
    if out is None:
        # An earlier error hides the shapes, but a last linear still shows how many classes it has.
        if not (isinstance(spec, LinearSpec) and spec.output_size and facts):
            return
        if facts.classes is None and len(facts.target_shape) > 0 and facts.target_shape != (1,):
            return
        out = Shape((spec.output_size,))
    elif facts and not _check_steps(draft, sizing, facts, out):
        return
    final = final_draft(draft.layers)
    has_diagnostic = any(item.key == final.key for item in draft.diagnostics.items)
    if final.spec and final.spec.type in _SOFTMAXES and out.channels == 1 and not has_diagnostic:
        message = f"the final `{final.spec.type}` has one input, so its output never changes"
        draft.diagnostics.warn(final.key, final.span(), message, "remove it")
    key = "output_size" if isinstance(spec, LinearSpec) else "type"
    needed = outputs_needed(facts, loss, out) if facts else out.step_size
    if loss.for_classes and out.step_size != out.channels:
        message = f"the network ends with {out.described()}, but a class loss needs a vector"
        advice = "end it with a `linear`, or with `{type: pooling, mode: average, global: true}`"
    elif facts and needed != out.step_size:
        if facts.classes:
            wanted = counted(needed, "class", "classes")
        else:
            wanted = counted(needed // loss.outputs_each, "target")
            if loss.outputs_each > 1:
                wanted += f", each with {loss.outputs_each} quantiles"
        message = f"the network has {counted(out.step_size, 'output')}, but the data has {wanted}"
        if facts.reconstructs:
            message += ", as the target is the input"
        advice = f"end it with `{{type: linear, output_size: {needed}}}`"
        if key == "output_size":
            advice = f"write `output_size: {needed}`, or leave it out to follow the data"
    elif out.step_size % loss.outputs_each:
        message = f"the network has {counted(out.step_size, 'output')}"
        message += f", but each target needs {loss.outputs_each}, one for each quantile"
        advice = f"give it a multiple of {loss.outputs_each}"
    else:
        _check_class_weights(draft, loss, facts, out.step_size)
        return
    draft.diagnostics.error(f"{sizing.key}.{key}", sizing.span(key), message, advice)


def _check_steps(draft: Draft, sizing: LayerDraft, facts: DataFacts, output: Shape) -> bool:
    """Return whether the output's steps fit the targets, and add an error if they do not."""
    steps = facts.target_shape[:1]
    if output.is_sequence and steps != (output.steps,) and (steps or output.steps != 1):
        if len(facts.target_shape) > 1 or (steps and facts.classes):
            message = f"the network gives {output.steps} steps, but the targets have {steps[0]}"
            advice = "keep the length with `padding: same` and no pooling, or end the sequence"
        else:
            message = f"the network ends with {output.described()}, but a sample has one target"
            advice = (
                "end the sequence first: an `rnn` with `output: last`, "
                "`{type: pooling, global: true}` or `flatten`"
            )
    elif not output.is_sequence and steps and facts.classes is not None:
        message = f"the network gives one class for a sample, but the data has {steps[0]}"
        advice = (
            "if the targets are one-hot, save `y.argmax(1)` instead; for a class at each step, "
            "give the `rnn` `output: sequence`"
        )
    else:
        return True
    draft.diagnostics.error(sizing.key, sizing.span(), message, advice)
    return False
