"""Layers that fit their data's shape, but would misread its values."""

import pytest

from tests.support.cases import conv, listed
from tests.support.trial import draft_of
from trainnet.common.errors import ConfigError
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import DataFacts

WORDS = "{type: embedding, output_size: 2}", "flatten", "linear"


def config_of(layers, keys="", **facts):
    text = f"data: {{source: arrays, path: x.npz, {keys}}}\nlayers: {listed(*layers)}"
    return resolve(draft_of(text), DataFacts(**{"target_shape": ()} | facts))


@pytest.mark.parametrize(("shape", "count"), [((128, 9), 1), ((9, 128), 0), ((128, 40), 0)])
def test_steps_that_are_read_as_channels_get_one_warning(shape, count):
    warnings = config_of([conv(64, 3), conv(64, 3), "linear"], input_shape=shape).warnings
    assert ["`input: {sequence: true}`" in item.help for item in warnings] == [True] * count


def test_an_embedding_of_one_hot_text_gets_a_warning():
    (warning,) = config_of(WORDS, input_shape=(6,), largest_input=1).warnings
    assert "gets only the numbers 0 and 1" in warning.message
    assert not config_of(WORDS, input_shape=(6,), largest_input=2).warnings


@pytest.mark.parametrize("key", ["noise", "scale", "blend"])
def test_no_augmentation_may_change_an_embeddings_numbers(key):
    with pytest.raises(ConfigError, match=f"`augment.{key}` would change the whole numbers"):
        config_of(WORDS, f"augment: {{{key}: 0.5}}", input_shape=(6,), largest_input=9)


def test_moving_an_image_away_from_its_mask_gets_a_warning():
    layers = [conv(1, 3, padding="same")]
    facts = {"input_shape": (3, 6, 6), "target_shape": (1, 6, 6)}
    (warning,) = config_of(layers, "augment: {flip: true}", **facts).warnings
    assert "its target stays in place" in warning.message
    assert not config_of(layers, "augment: {noise: 0.1}", **facts).warnings


@pytest.mark.parametrize(("padding", "steps"), [(0, 4), (1, 6)])
def test_targets_at_each_step_need_a_network_that_keeps_each_length(padding, steps):
    """Otherwise padding would count as a target, or a last step would not."""
    layers = [conv(2, 2 + padding, stride=2, padding=padding), "upsample", "linear"]
    facts = {"input_shape": (8, 2), "sequence": True, "target_shape": (8,)}
    assert config_of(layers, **facts).output.steps == 8
    with pytest.raises(ConfigError, match=f"5 steps has a target at each, .* gives it {steps}"):
        config_of(layers, shortest=4, **facts)
