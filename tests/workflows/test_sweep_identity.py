"""Keys that trainnet gains leave the names of stored sweeps as they are."""

import json
from dataclasses import replace

import pytest
from pydantic import create_model

from trainnet.common.errors import Source
from trainnet.common.home import digest
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.fields import Spec
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import DataFacts
from trainnet.workflows.sweep.identity import hashed_config

TEXT = """
name: net
data: {source: series, path: x.csv, target: y, window: 8, resample: {every: 1d}}
layers:
  - {type: convolution, num_output: 4, filter_shape: 3}
  - {type: pooling, filter_shape: 2}
  - {type: sequential, repeat: 2, layers: [{type: linear, output_size: 4}, leaky_relu]}
  - {type: rnn, hidden_size: 4}
  - batch_norm
  - dropout
  - linear
loss: huber
"""
RELEASED_DIGEST = "47f452bd"  # of the whole resolved config of release 0.1.0, without its path


class Options(Spec):
    size: int = 1


def config_of(text=TEXT):
    facts = DataFacts(input_shape=(8, 1), sequence=True, target_shape=(1,), target_range=(0, 1))
    return resolve(parse_draft(Source("net.yaml", text)), facts)


def digest_of(config):
    return digest(json.dumps(hashed_config(config), sort_keys=True))[:8]


def with_new_keys(spec, **values):
    """Give the spec and those inside it more keys. Release 0.1.0 has `spatial` only in dropout."""
    fields = {"later": (int, 3), "spatial": (bool, False), "options": (Options, Options())}
    current = dict(spec)
    for name, value in spec:
        if isinstance(value, Spec):
            current[name] = with_new_keys(value)
            is_optional = type(spec).model_fields[name].default is None
            fields[name] = type(current[name]), None if is_optional else current[name]
    grown = create_model("Grown", __base__=type(spec), **fields)
    return grown.model_construct(**current | values)


def layers_with_new_keys(layers, **values):
    return tuple(
        replace(
            layer,
            spec=with_new_keys(layer.spec, **values),
            branches=tuple(layers_with_new_keys(branch, **values) for branch in layer.branches),
        )
        for layer in layers
    )


def test_the_hash_is_that_of_the_release_wherever_the_data_lies():
    assert digest_of(config_of()) == RELEASED_DIGEST
    assert digest_of(config_of(TEXT.replace("x.csv", "elsewhere/x.csv"))) == RELEASED_DIGEST
    assert digest_of(config_of(TEXT + "train: {batch_size: 8}")) != RELEASED_DIGEST


@pytest.mark.parametrize("section", ["data", "layers", "loss", "solver", "train"])
def test_a_new_key_counts_only_away_from_its_default(section):
    config = config_of()
    grow = layers_with_new_keys if section == "layers" else with_new_keys

    def grown(**values):
        return replace(config, **{section: grow(getattr(config, section), **values)})

    assert "later: 3" in grown().to_yaml()
    assert digest_of(grown()) == RELEASED_DIGEST
    assert digest_of(grown(later=3, options=Options(size=1))) == RELEASED_DIGEST
    assert digest_of(grown(later=4)) != RELEASED_DIGEST
    assert digest_of(grown(options=Options(size=2))) != RELEASED_DIGEST
