"""Fits a draft to its data, and makes the checks that involve several sections."""

from dataclasses import replace
from functools import partial
from math import prod

from trainnet.common.errors import ConfigError
from trainnet.netcfg import head
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import Draft, leaf_drafts
from trainnet.netcfg.framing import Framing
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.layers.rnn import RnnSpec
from trainnet.netcfg.sections.augment import IMAGE_KEYS, MOVING_KEYS, VALUE_KEYS
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.sections.loss import LossSpec
from trainnet.netcfg.sections.scores import lack_for
from trainnet.netcfg.shapes import Shape
from trainnet.netcfg.walk import Walk


def resolve(draft: Draft, facts: DataFacts | None, trained: Config | None = None) -> Config:
    """Fit a draft to its data and work out every shape, or raise all of its errors at once.

    `facts` is None when the config names no data, or when the data has errors. `trained` is the
    same draft as it was fitted to a model's training data.
    """
    diagnostics = draft.diagnostics
    data_failed = draft.has("data") and facts is None
    shape = _input_shape(draft, facts, data_failed)
    framing = Framing.of(draft, facts)
    if framing:
        framing.check(draft, shape)
    inner = framing.layers_facts if framing else facts
    outputs_for = partial(head.outputs_needed, inner, draft.loss) if inner else lambda _: 0
    trained_layers = trained.layers if trained else ()
    walk = Walk(
        draft.layers, diagnostics, None if data_failed else outputs_for, inner, trained_layers
    )
    first = framing.layers_input if framing else shape
    if not framing and getattr(draft.data, "layout", "steps") != "steps":
        first = None  # the data has errors
    is_as_saved = bool(facts and shape and shape.axes == facts.input_shape)
    layers, output = walk.start(draft.layers, first, is_as_saved)
    if framing and output and not framing.check_output(draft, output):
        raise ConfigError.of(diagnostics.in_file_order())
    loss = draft.loss
    if draft.layers and not draft.has("loss"):
        loss = head.default_loss(draft, facts)
    if draft.layers and loss and head.check_loss(draft, loss, facts):
        head.check_output(draft, loss, inner, output)
        if facts and shape and output and not diagnostics.errors:
            if facts.reconstructs:
                head.check_reconstruction(draft, shape, layers)
            else:
                head.check_step_targets(draft, facts, shape, layers)
    if loss and not data_failed:
        _check_monitor(draft, loss, facts)
        _check_series_keys(draft, loss)
    if not (shape and output and loss and draft.solver and draft.train) or data_failed:
        raise ConfigError.of(diagnostics.in_file_order())
    config = Config(
        name=draft.name,
        data=draft.data,
        facts=facts,
        input=shape,
        layers=layers,
        loss=loss,
        solver=draft.solver,
        train=draft.train,
        draft=draft,
        framing=framing,
    )
    _check_trainable(config)
    diagnostics.require_no_errors()
    return config


def _input_shape(draft: Draft, facts: DataFacts | None, data_failed: bool) -> Shape | None:
    """Return the shape of one sample, or None when an error leaves it unknown."""
    given = draft.input
    diagnostics = draft.diagnostics
    if given is None:
        return None
    if facts is None:
        if given.shape:
            # Without the data, two or four axes may or may not start with time.
            has_rnn = any(isinstance(leaf.spec, RnnSpec) for leaf in leaf_drafts(draft.layers))
            may_be_time = has_rnn or draft.takes_sequence
            is_ambiguous = given.sequence is None and (
                may_be_time or len(given.shape) not in (1, 3)
            )
            return (
                None
                if data_failed and is_ambiguous
                else Shape.of(given.shape, bool(given.sequence))
            )
        misspelt = any(error.key in draft.root.items for error in diagnostics.errors)
        if not data_failed and not misspelt:
            diagnostics.error(
                "input",
                replace(draft.root.span, width=1),
                "a config needs `data` or `input.shape`",
                "name the data, such as `data: mnist`, or write `input: {shape: [1, 28, 28]}`",
            )
        return None
    axes = given.shape or facts.input_shape
    if prod(axes) != prod(facts.input_shape):
        draft.error(
            "input.shape",
            f"input `shape` {list(axes)} has {prod(axes):,} values, but a sample of the data "
            f"is {list(facts.input_shape)}, which has {prod(facts.input_shape):,}",
            "the shape leaves out the batch; remove it to follow the data",
        )
        return None
    given_sizes = [size for size in axes if size > 1]
    data_sizes = [size for size in facts.input_shape if size > 1]
    if given_sizes != data_sizes and sorted(given_sizes) == sorted(data_sizes):
        draft.warn(
            "input.shape",
            f"input `shape` {list(axes)} keeps the values in the order of the data's "
            f"{list(facts.input_shape)}; it does not swap axes",
            "swap them before saving, with `x.transpose(...)`",
        )
    same_steps = axes[0] == facts.input_shape[0] and len(axes) >= min(len(facts.input_shape), 2)
    sequence = given.sequence
    if sequence is None:
        arrays = draft.data is not None and draft.data.source in ("arrays", "table")
        sequence = (facts.sequence and same_steps) or (
            arrays and draft.takes_sequence and len(axes) < 3
        )
    if facts.shortest is not None and not (sequence and same_steps):
        draft.error(
            "input",
            f"the data's sequences vary in length, so `input` must be a sequence of "
            f"{facts.input_shape[0]} steps",
            "remove `input`, or change only the axes after the first",
        )
        return None
    return Shape.of(axes, sequence, facts.shortest)


def _check_monitor(draft: Draft, loss: LossSpec, facts: DataFacts | None) -> None:
    train = draft.train
    if train and (lack := lack_for(train.monitor, loss, draft.data, facts)):
        message = f"train `monitor: {train.monitor}` needs {lack}"
        draft.error("train.monitor", message, "write `loss`")
    if not (train and draft.data) or draft.data.split.validation:
        return
    need_validation = {
        ("train", "patience"): train.patience,
        ("train", "keep"): train.keep != "all",
        ("loss", "calibrate"): getattr(loss, "calibrate", False),
    }
    for section, key in (place for place, is_set in need_validation.items() if is_set):
        draft.warn(
            f"{section}.{key}",
            f"{section} `{key}` does nothing, because there is no validation split",
            "set `data.split.validation`, such as 0.15",
        )


def _check_series_keys(draft: Draft, loss: LossSpec) -> None:
    """Check the keys outside `data` that need a series of amounts."""
    data = draft.data
    for key in ("scaled", "calibrate"):
        if getattr(loss, key, False) and not (data and data.is_series):
            message = f"loss `{key}` is for a series"
            draft.error(f"loss.{key}", message, "remove it")
    if loss.for_classes and getattr(data, "minimum", None) is not None:
        message = "data `minimum` is for amounts, not classes"
        draft.error("data.minimum", message, "remove it")


def _check_trainable(config: Config) -> None:
    draft = config.draft
    norm = config.single_value_batch_norm
    if norm and config.train.batch_size == 1:
        draft.error(
            "train.batch_size",
            f"with `batch_size: 1`, batch_norm `{norm.name}` sees one value per channel, "
            "which has no variance",
            "use a larger batch, or remove or freeze the layer",
        )
    weighted = [layer for layer in leaves(config.layers) if layer.parameter_count]
    if weighted and all(getattr(layer.spec, "frozen", False) for layer in weighted):
        message = "every layer with weights is frozen, so training changes nothing"
        draft.diagnostics.warn(
            "layers", draft.root.at("layers").place, message, "remove a `frozen`"
        )
    _check_augment(config)


def _check_augment(config: Config) -> None:
    shape = config.input
    keys = config.augment.keys_in_use if config.augment else []
    advice = "remove it, or view the samples as images with `input.shape`"
    if "blend" in keys and not (shape.is_sequence and len(shape.dims) == 1):
        key = "blend"
        problem = f"needs a sequence of vectors, got {shape}"
        advice = "remove it"
    elif config.embedded_count and (on_values := [key for key in keys if key in VALUE_KEYS]):
        key = on_values[0]
        problem = "would change the whole numbers that `embedding` looks up"
        advice = "remove it; a `dropout` after the `embedding` has a similar effect"
    elif len(shape.dims) == 3:
        _warn_of_moved_images(config, keys)
        return
    elif for_images := [key for key in keys if key in IMAGE_KEYS]:
        key = for_images[0]
        problem = f"needs images [channels, height, width], got {shape}"
    elif "shift" in keys and not shape.is_sequence:
        key = "shift"
        problem = f"needs images [channels, height, width] or a sequence, got {shape}"
    elif "shift" in keys and config.output.is_sequence:
        key = "shift"
        problem = "would move the steps away from their targets"
        advice = "remove it; `noise` and `scale` suit a target at each step"
    else:
        return
    config.draft.error("data.augment", f"data `augment.{key}` {problem}", advice)


def _warn_of_moved_images(config: Config, keys: list[str]) -> None:
    """Warn of an augmentation that moves each image away from a target that is an image too."""
    moving = [key for key in keys if key in MOVING_KEYS]
    if moving and prod(config.output.dims[1:]) > 1 and not config.reconstructs:
        config.draft.warn(
            "data.augment",
            f"data `augment.{moving[0]}` moves each image, but its target stays in place",
            "remove it; `color`, `noise` and `scale` suit a target at each pixel",
        )
