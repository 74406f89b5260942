"""Lists what a program can rely on, in the form that `growth.breaks` compares.

Each section is a function of `cli`, which runs the command in an empty working folder. Defaults
are JSON text, so that a list among them is compared as a whole.
"""

import dataclasses
import inspect
import json
import re
from contextlib import chdir
from pathlib import Path
from unittest import mock

import click
import numpy as np
import yaml

import trainnet
from tests.promises import examples
from tests.promises.growth import LOWER_LIMITS, UPPER_LIMITS
from tests.promises.stored import ctrl_c, rows_of

ROOT = Path(__file__).parent.parent.parent
RECORDED = Path(__file__).parent / "interfaces"


def _default(value):
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return {"default": json.dumps(value, default=str)}


def _values(kind):
    if isinstance(kind, click.Choice):
        return {"choices": list(kind.choices)} | ({} if kind.case_sensitive else {"any_case": True})
    if isinstance(kind, click.Path):
        return {"kind": "path"}
    limits = {"minimum": getattr(kind, "min", None), "maximum": getattr(kind, "max", None)}
    given = {name: limit for name, limit in limits.items() if limit is not None}
    return {"kind": kind.name.removesuffix(" range"), **given}


def _parameter(parameter):
    facts = parameter.to_info_dict()
    found = _values(parameter.type)
    if facts.get("is_flag"):
        found = {"kind": "flag", "default": json.dumps(bool(facts["default"]))}
    elif parameter.required:
        found["required"] = True
    else:
        found |= _default(facts["default"] or None if parameter.multiple else facts["default"])
    if not facts.get("is_flag") and facts.get("flag_value"):
        found["alone"] = facts["flag_value"]
    if parameter.multiple or parameter.nargs == -1:
        found["repeats"] = True
    return found | ({"variable": parameter.envvar} if parameter.envvar else {})


def describe_command(command, name="trainnet", parent=None):
    """It and the commands below it, by their full names. Arguments go by position."""
    context = click.Context(command, parent, name.split()[-1], **command.context_settings)
    parameters = command.get_params(context)
    arguments = [item for item in parameters if isinstance(item, click.Argument)]
    own = {f"argument {place}": _parameter(item) for place, item in enumerate(arguments, 1)}
    for option in (item for item in parameters if item not in arguments):
        own |= dict.fromkeys(sorted([*option.opts, *option.secondary_opts]), _parameter(option))
    found = {name: own}
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= describe_command(command.get_command(context, word), f"{name} {word}", context)
    return found


def commands(cli):
    # The group is whichever one the entry point hands its arguments to.
    with mock.patch.object(click.Command, "main", autospec=True, return_value=0) as main:
        cli("devices")
    return describe_command(main.call_args.args[0])


def variables(cli):
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    text = " ".join(page.read_text(encoding="utf-8") for page in pages)
    return sorted(set(re.findall(r"\b_?TRAINNET_(?!TEST_)[A-Z_]+", text)))


_LIMIT_NAMES = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}


def describe_schema(schema):
    """The kinds of value that each key takes, however the schema names and nests its parts."""

    def forms(node, within):
        if reference := node.get("$ref"):
            if reference not in within:  # layers and sweeps hold their own kind
                yield from forms(schema["$defs"][reference.split("/")[-1]], (*within, reference))
        elif options := node.get("anyOf") or node.get("oneOf"):
            for option in options:
                yield from forms(node | {"anyOf": None, "oneOf": None} | option, within)
        else:
            yield node, within

    def keys(node, within):
        found = {}
        for key, inner in node.get("properties", {}).items():
            is_required = key in node.get("required", ())
            rule = {"required": True} if is_required else _default(inner.get("default"))
            found[key] = rule | values(inner, within)
        if isinstance(node.get("additionalProperties"), dict):
            found["*"] = values(node["additionalProperties"], within)
        return found

    def values(node, outer):
        found = {}
        for form, within in forms(node, outer):
            if words := form.get("enum") or ([form["const"]] if "const" in form else []):
                found["choices"] = [*found.get("choices", []), *words]
                continue
            if "pattern" in form and "choices" in found:  # the same choices, in any letter case
                continue
            named = {_LIMIT_NAMES.get(name, name): limit for name, limit in form.items()}
            facts = {name: named[name] for name in (*LOWER_LIMITS, *UPPER_LIMITS) if name in named}
            if form.get("type") == "object":
                inner = keys(form, within)
                by = next((k for k in ("type", "source") if "required" in inner.get(k, {})), None)
                names = [f"{by}: {word}" for word in inner.pop(by)["choices"]] if by else ["keys"]
                for name in names:
                    found[name] = found.get(name, {}) | inner
                continue
            if "items" in form:
                facts["items"] = values(form["items"], within)
            kinds = form.get("type", [])
            found |= dict.fromkeys([kinds] if isinstance(kinds, str) else kinds, facts)
        return found

    return keys(schema, ())


def config(cli):
    return describe_schema(cli("schema").json)


def filled_in_defaults(cli):
    """Those that depend on other keys, which only a run's `config.yaml` shows."""
    solvers = ("sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam", "adamw")
    schedules = ("step, stepsize: 2", "multistep, stepvalue: [2]", "poly")
    settings = [
        *(f"solver={name}" for name in solvers),
        *(f"solver={{schedule: {keys}}}" for keys in schedules),
    ]
    examples.write("classifier")
    found = {}

    def fill(name, target, sections, *options):
        text = f"{{data: {{source: table, path: data.csv, target: {target}}}, layers: [linear]}}"
        Path("net.yaml").write_text(text)
        result = cli("train", "net.yaml", "--json", *options).json
        filled = yaml.safe_load(Path(result["run"], "config.yaml").read_text(encoding="utf-8"))
        del filled["data"]["path"]
        found[name] = {
            f"{section}.{key}": _default(value)["default"]
            for section in sections
            for key, value in filled[section].items()
            if not isinstance(value, dict)
        }
        return {f"{part} samples": result[part]["samples"] for part in ("validation", "test")}

    for name, target in (("classes", "grade"), ("numbers", "price")):
        sizes = fill(name, target, ("data", "loss", "solver", "train"))
        found[name] |= sizes
    for setting in settings:
        fill(setting, "price", ["solver"], "--set", setting, "--epochs", 1)
    return found


def describe_json(document):
    """The types at each path. A finding's `null` is left out, since a message may say more."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}
    kinds |= {float: "number", type(None): "null"}
    found = {}

    def visit(value, path):
        kind = next(name for base, name in kinds.items() if isinstance(value, base))
        left_out = {"null"} if path.startswith(("errors[]", "warnings[]")) else set()
        found[path] = sorted({*found.get(path, ()), kind} - left_out)
        if kind == "object":
            for name, item in value.items():
                visit(item, f"{path}.{name}")
        for item in value if kind == "array" else ():
            visit(item, f"{path}[]")

    for name, value in document.items():
        visit(value, name)
    return found


_ON_A_RUN = (
    "train net.yaml --out run",
    "test run",
    "predict run new.csv",
    "predict run new.csv --output out.csv",
    "export run --output model.onnx",
)
_ONE_STEP = "--set train.max_steps=1 --set data.split.validation=0.01"  # whatever the recipe has
CALLS = {
    "series": (
        *_ON_A_RUN,
        "predict run data.csv --all --output all.csv",
        "predict run new.csv --plot plot.svg",
    ),
    "sequences": _ON_A_RUN,
    "regression": (
        *_ON_A_RUN,
        "predict run new.csv data.csv --output both.csv",
        "train net.yaml --out diverged --set solver=sgd --set loss=mse -l 1e9",
    ),
    "classifier": (
        *_ON_A_RUN,
        "resume run --epochs 4",
        "report run",
        "train net.yaml --out board --tensorboard",
        "train net.yaml --out whole --set data.split.validation=0 --set data.split.test=0",
        "train net.yaml --out stopped",
        "validate doubtful.yaml",
        "validate wrong.yaml",
        "train wrong.yaml",
        "train net.yaml --no-such-flag",
        "test missing.safetensors",
        "test run --data missing.csv",
        "time net.yaml",
        "init data.csv --target grade --output first.yaml",
        "init --from conv --output copied.yaml",
        "devices",
        "schema",
        "load-dataset mnist",
        f"mnist linear --out mnist {_ONE_STEP}",
        f"fashion linear --out fashion {_ONE_STEP} --set data.source=mnist",  # fetches nothing
        f"rnn train --out rnn {_ONE_STEP}",
        "rnn test --file rnn",
    ),
    "sweep": ("sweep net.yaml --trials 2 --out sweep",),
}
_FAULTY = {
    "wrong.yaml": "{input: {shape: [4]}, layers: [liner]}",
    "doubtful.yaml": "{data: mnist, layers: [linear], sweep: {train.batch_size: [0, 8]}}",
}


def _call(cli, line):
    if line.endswith("--out stopped"):
        with ctrl_c():
            outcome = cli(*line.split(), "--json", status=None)
    else:
        outcome = cli(*line.split(), "--json", status=None)
    document = outcome.json
    if line.startswith("init"):  # what it chooses and remarks on may improve
        document |= {name: type(document[name])() for name in ("choices", "warnings")}
    elif line == "devices":  # the others depend on the machine
        document["devices"] = [item for item in document["devices"] if item["backend"] == "native"]
    elif line == "schema":  # it has a section of its own
        document = {"$schema": document["$schema"]}
    return {"status": outcome.status, "json": describe_json(document)}


def _written_files():
    """With the columns of each CSV. A prediction's are in order, since programs may count them."""
    found = {}
    for file in sorted(Path().rglob("[!.]*.*")):
        name = re.sub(r"(?<=trial-)\d+|(?<=tfevents\.).*", "*", file.as_posix())
        if file.name in ("data.csv", "new.csv", "net.yaml", *_FAULTY) or "stopped" in name:
            continue
        titles = list(rows_of(file)[0]) if file.suffix == ".csv" else []
        found[name] = titles if "/" in name else {title: at for at, title in enumerate(titles)}
    return found


def outputs(cli, example):
    examples.write(example)
    for name, text in _FAULTY.items():
        Path(name).write_text(text)
    return {"calls": {line: _call(cli, line) for line in CALLS[example]}, "files": _written_files()}


def describe_function(function):
    found = {}
    parameters = inspect.signature(function).parameters.values()
    for place, item in enumerate(item for item in parameters if item.name != "self"):
        if item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD):
            found["*" if item.kind == item.VAR_POSITIONAL else "**"] = {}
            continue
        facts = {"required": True} if item.default is item.empty else _default(item.default)
        facts |= {} if item.kind == item.KEYWORD_ONLY else {"position": place}
        found[item.name] = facts | ({} if item.kind == item.POSITIONAL_ONLY else {"keyword": True})
    return found


def describe_class(kind):
    bases = [base for base in kind.__mro__[1:] if base.__module__ == "builtins"]
    inherited = {name for base in bases for name in dir(base)}
    bases += [base for base in kind.__mro__[1:] if base.__name__ in trainnet.__all__]
    found = {"bases": sorted(base.__name__ for base in bases), "__init__": describe_function(kind)}
    if dataclasses.is_dataclass(kind):
        found["fields"] = [field.name for field in dataclasses.fields(kind)]
    for name, member in inspect.getmembers(kind):
        if name.startswith("_") or name in inherited:
            continue
        if callable(member):
            found[f"{name}()"] = describe_function(member)
        else:
            found[name] = member if isinstance(member, int | str) else "property"
    return found


def python(cli):
    found = {}
    for name in trainnet.__all__:
        member = getattr(trainnet, name)
        if inspect.isclass(member):
            found[name] = describe_class(member)
        else:
            found[name] = describe_function(member) if callable(member) else {}
    del found["Model"]["__init__"]  # only `load` makes one, from parts that are not public
    return found


def python_results(cli):
    def fields(result):
        assert all(getattr(result, name) == result[name] for name in result)
        return describe_json(result)

    examples.write("classifier")
    Path("doubtful.yaml").write_text(_FAULTY["doubtful.yaml"])
    trained = trainnet.train("net.yaml", out="run")
    model = trainnet.load("run")
    array = model.predict(np.zeros((2, len(model.inputs))))
    return {
        "train": fields(trained),
        "validate": fields(trainnet.validate("doubtful.yaml")),
        "Model.test": fields(model.test()),
        "Model.predict of a table": {
            name: column.dtype.kind for name, column in model.predict("new.csv").items()
        },
        "Model.predict of an array": f"{array.dtype} {list(array.shape)}",
    }


SECTIONS = {
    "commands": commands,
    "variables": variables,
    "config": config,
    "filled-in-defaults": filled_in_defaults,
    **{f"outputs-{name}": lambda cli, name=name: outputs(cli, name) for name in CALLS},
    "python": python,
    "python-results": python_results,
}


def describe(cli):
    found = {}
    for name, section in SECTIONS.items():
        Path(name).mkdir()
        with chdir(name):
            found[name] = section(cli)
    return found
