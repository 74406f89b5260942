"""Blocks: the names of their layers, `--set` paths into them, `frozen`, and their limits."""

import pytest

from tests.support.cases import block, conv, linear, listed, parallel
from tests.support.trial import draft_of
from trainnet.backends import ops
from trainnet.common.errors import ConfigError, Source
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.layers.base import leaves, listed_layers
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import check, read_job

PROJECTED = block(
    linear(3, name="a"),
    "tanh",
    name="b",
    repeat=2,
    residual=True,
    shortcut=listed(linear(3), "batch_norm"),
    after=listed("{type: relu, name: end}"),
)


def config_of(*layers, settings=(), shape="[4]"):
    text = f"input: {{shape: {shape}}}\nlayers: {listed(*layers)}"
    overrides = [Override.of_setting(setting) for setting in settings]
    return resolve(parse_draft(Source("net.yaml", text), overrides), None)


def specs_of(config):
    return {layer.name: layer.spec for layer in leaves(config.layers)}


def test_numbers_count_on_through_a_block_and_survive_saving():
    config = config_of(PROJECTED)
    assert list(specs_of(config)) == ["b.a_0", "b.1", "b.a_1", "b.3", "b.4", "b.5", "b.end"]
    assert resolve(draft_of(config.to_yaml()), None).to_yaml() == config.to_yaml()


def test_set_reaches_a_layer_by_its_name_or_through_its_list():
    settings = ["layers.b.end.type=gelu", "layers.b.shortcut.0.bias=false", "layers.b.frozen=true"]
    specs = specs_of(config_of(PROJECTED, "tanh", linear(2), settings=settings))
    assert (specs["b.end"].type, specs["b.4"].bias) == ("gelu", False)
    assert [name for name in specs if getattr(specs[name], "frozen", False)] == [
        *("b.a_0", "b.a_1", "b.4", "b.5")
    ]


def test_a_frozen_block_has_no_backward_pass_and_thaws_with_one_key():
    config = config_of(PROJECTED, linear(2, name="out"), settings=["layers.b.frozen=true"])
    plan = check(draft_of(config.to_yaml())).plan
    assert [(type(op), op.dx) for op in plan.ops if op.backward] == [(ops.LinearBackward, None)]
    assert config.to_yaml().count("frozen: true") == 1
    assert not resolve(draft_of(config.to_yaml()), None).warnings


def test_resnet18_has_torchvisions_tensors():
    convolutions = {"conv1": "bn1"}
    for stage in range(1, 5):
        for at in (f"layer{stage}.0", f"layer{stage}.1"):
            convolutions |= {f"{at}.conv{i}": f"{at}.bn{i}" for i in (1, 2)}
        if stage > 1:
            convolutions[f"layer{stage}.0.downsample.0"] = f"layer{stage}.0.downsample.1"
    parts = "weight", "bias", "running_mean", "running_var"
    names = {f"{norm}.{part}" for norm in convolutions.values() for part in parts}
    names |= {f"{name}.weight" for name in convolutions} | {"fc.weight", "fc.bias"}
    job = read_job(shipped_config("resnet18"), [])
    assert {parameter.name for parameter in job.plan.parameters} == names
    assert sum(layer.parameter_count for layer in leaves(job.config.layers)) == 11_689_512


def test_whatever_nesting_is_accepted_can_be_read_back():
    layer = "batch_norm"
    for _ in range(14):
        layer = block(layer)
    assert not draft_of(config_of(layer).to_yaml()).diagnostics.errors
    with pytest.raises(ConfigError, match="nested deeper than 32 levels"):
        config_of(block(layer))


def test_paths_must_agree_on_every_length():
    """Both paths turn 5 steps into 3 and 9 into 5, but they differ at 6."""
    paths = block(
        conv(2, 1, stride=2), residual=True, shortcut=listed(conv(2, 2, stride=2, padding=1))
    )
    draft = draft_of(f"input: {{shape: [9, 2], sequence: true}}\nlayers: [{paths}]\nloss: mse")
    assert resolve(draft, None).output.axes == (5, 2)
    facts = DataFacts(input_shape=(9, 2), shortest=5, target_shape=(5, 2))
    with pytest.raises(ConfigError, match="6 steps: one path leaves it 3 steps, and another 4"):
        resolve(draft, facts)


def test_branches_are_numbered_on_reached_by_set_and_saved():
    branches = parallel("concat", [linear(3), "tanh"], [], [linear(2, name="side")], name="p")
    settings = ["layers.p.side.output_size=5", "layers.p.branches.0.1=relu"]
    config = config_of(branches, settings=settings)
    rows = [(row.name, row.spec.type, row.output.axes) for row in listed_layers(config.layers)]
    assert rows == [
        ("p.0", "linear", (3,)),
        ("p.1", "relu", (3,)),
        ("p.side", "linear", (5,)),
        ("p", "parallel", (12,)),
    ]
    assert resolve(draft_of(config.to_yaml()), None).to_yaml() == config.to_yaml()


def test_a_frozen_batch_norm_is_folded_unless_a_gradient_passes_it():
    frozen = block(conv(2, 1), "batch_norm", frozen=True)
    for layers, count in (([frozen], 0), ([conv(2, 1), frozen], 1)):
        plan = check(draft_of(config_of(*layers, linear(2), shape="[2, 5]").to_yaml())).plan
        assert sum(isinstance(op, ops.BatchNorm) for op in plan.ops) == count
