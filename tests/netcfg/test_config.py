"""What a valid config means."""

import random
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.cases import CASES
from tests.support.trial import Trial, draft_of
from trainnet.common.errors import ConfigError, InputError, Source
from trainnet.netcfg.geometry import Axis
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.parsing.document import parse
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.schema import json_schema
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import check, read_job

SMALL = "input: {shape: [4]}\nlayers: [{type: linear, output_size: 1}]\n"
ROOT = Path(__file__).parents[2]
EXAMPLES = sorted([*ROOT.glob("configs/*.yaml"), *ROOT.glob("benchmarks/workloads/*.yaml")])
SCHEMA = json_schema()
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def config_of(text):
    return resolve(draft_of(text), None)


def shipped(name, *settings, **options):
    named = [Override(f"solver.{key}", value, f"--{key}") for key, value in options.items()]
    return read_job(shipped_config(name), [*map(Override.of_setting, settings), *named]).config


@pytest.mark.parametrize(
    ("text", "value"), [("1e-3", 1e-3), ("1E-3", 1e-3), ("1.0e3", 1e3), (".5", 0.5), ("2", 2)]
)
def test_numbers_follow_yaml_1_2(text, value):
    assert config_of(f"{SMALL}solver: {{learning_rate: {text}}}").solver.learning_rate == value
    assert shipped("linear", f"solver.learning_rate={text}").solver.learning_rate == value


def test_words_stay_words():
    node = parse(Source("x", "[no, On, 1_000, 010, 1:30, 2024-01-02, '5', !!str 7, 0x1f]"), [])
    assert node.plain() == ("no", "On", "1_000", 10, "1:30", "2024-01-02", "5", "7", 31)


def test_anchors_and_merges():
    config = config_of("""
        input: {shape: [1, 9, 9]}
        layers:
          - &conv {type: convolution, num_output: 2, filter_shape: 3}
          - *conv
          - {<<: *conv, num_output: 5}
    """)
    assert [layer.output.axes for layer in config.layers] == [(2, 7, 7), (2, 5, 5), (5, 3, 3)]


def test_choices_match_in_any_case():
    config = config_of("""
        input: {shape: [5, 2], sequence: true}
        layers: [{type: RNN, rnn_type: GRU, hidden_size: 2, input_mode: Skip-Input}, LogSoftmax]
        loss: NLL
        solver: {type: AdamW, schedule: OneCycle}
    """)
    spec = config.layers[0].spec
    solver = config.solver
    assert (spec.rnn_type, spec.input_mode, config.loss.type) == ("gru", "skip_input", "nll")
    assert (solver.type, solver.schedule, solver.weight_decay) == ("adamw", "one_cycle", 0.01)


def test_defaults():
    config = config_of(SMALL)
    assert (config.name, config.loss.type, config.solver.type) == ("case", "mse", "sgd")
    assert (config.train.epochs, config.train.batch_size, config.solver.momentum) == (10, 32, 0)
    assert config_of(SMALL + "train: {max_steps: 5}").train.epochs is None


def test_repeats_are_numbered_on():
    config = config_of("""
        input: {shape: [4]}
        layers: [{type: sequential, name: block, repeat: 2, layers: [{type: relu, name: a}, tanh]}]
    """)
    names = [layer.name for layer in leaves(config.layers)]
    assert names == ["block.a_0", "block.1", "block.a_1", "block.3"]


@pytest.mark.parametrize(("rounding", "size"), [("floor", 32), ("ceil", 33)])
def test_pooling_rounding(rounding, size):
    layer = f"{{type: pooling, filter_shape: 3, stride: 2, padding: 1, rounding: {rounding}}}"
    config = config_of(f"input: {{shape: [1, 64, 64]}}\nlayers: [{layer}]")
    assert config.output.axes == (1, size, size)


def test_geometry_is_keyword_only_and_frozen():
    with pytest.raises(TypeError):
        Axis(28, 2, 2, 1, 0)
    with pytest.raises(AttributeError):
        Axis(size=28).stride = 2


def test_set_reaches_layers_by_name_and_position():
    config = shipped("conv", "layers.pool.stride=3", "layers.3=relu", "layers.hidden.output_size=7")
    assert config.layers[1].output.axes == (20, 8, 8)
    assert (config.layers[3].spec.type, config.layers[3].output.axes) == ("relu", (7,))


def test_set_null_restores_a_default():
    solver = shipped("conv", "solver.type=adam", "solver.momentum=null", "solver.schedule=~").solver
    assert (solver.type, solver.momentum, solver.schedule) == ("adam", None, "fixed")


def test_momentum_option_sets_adams_first_beta():
    assert shipped("mlp", "solver.betas=[0.9, 0.95]", momentum="0.7").solver.betas == (0.7, 0.95)
    assert shipped("conv", momentum="0.7").solver.momentum == 0.7


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_resolved_config_resolves_to_itself_and_fits_the_schema(case):
    config = Trial(case).config
    text = config.to_yaml()
    assert resolve(draft_of(text), config.facts).to_yaml() == text
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize("name", ["1e3", "true", "007", "a: b", "é\x1b"])
def test_names_survive_being_saved(name):
    config = shipped("linear", f"name={yaml.safe_dump(name, default_style=chr(34))}")
    assert draft_of(config.to_yaml()).name == name


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_fit_the_schema(path):
    VALIDATOR.validate(_as_json(parse(Source("x", path.read_text()), []).plain()))


def test_the_schema_is_valid_json_schema():
    assert list(jsonschema.Draft202012Validator(VALIDATOR.META_SCHEMA).iter_errors(SCHEMA)) == []


def _as_json(value):
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, tuple) else value


@pytest.mark.parametrize(
    "layer", [{"type": "linear", "stride": 2}, "convolution", {"type": "lstm"}]
)
def test_the_schema_refuses_what_validate_refuses(layer):
    with pytest.raises(jsonschema.ValidationError):
        VALIDATOR.validate({"layers": [layer]})


@pytest.mark.parametrize("edits", [300, pytest.param(1500, marks=pytest.mark.exhaustive)])
def test_damaged_configs_never_crash(edits):
    """Every edit ends in a config or in diagnostics with a place."""
    generator = random.Random(0)
    texts = [path.read_text() for path in EXAMPLES if "source:" not in path.read_text()]
    texts += [Trial(case).config.to_yaml() for case in CASES[20:30]]
    texts = [text[text.index("input:") :] for text in texts]
    words = [
        "[]",
        "{}",
        "-1",
        "0",
        "1e99",
        "x",
        "null",
        "[[1]]",
        "{a: 1}",
        "true",
        "'",
        "\t",
        "- ",
        "",
    ]
    for _ in range(edits):
        parts = generator.choice(texts).split(" ")
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(parts))
            ending = parts[at].lstrip("abcdefghijklmnopqrstuvwxyz_0123456789.")
            parts[at] = generator.choice(
                [generator.choice(words) + ending, generator.choice(parts)]
            )
        try:
            check(draft_of(" ".join(parts)))
        except InputError as error:
            assert isinstance(error, ConfigError)  # noqa: PT017
            errors = [item for item in error.diagnostics if item.severity == "error"]
            assert errors, " ".join(parts)
            assert all(item.span or item.file for item in errors)
