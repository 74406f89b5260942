"""The config format as JSON Schema, for editors."""

from collections.abc import Mapping
from typing import Any

from trainnet.netcfg.fields import Spec, choices, folded
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import Filler
from trainnet.netcfg.parsing.sweep import RangeSpec
from trainnet.netcfg.sections.data import SOURCES
from trainnet.netcfg.sections.loss import LOSSES
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TopLevel, TrainSpec

Json = dict[str, Any]


def json_schema() -> Json:
    """Return the schema of a whole config, with the bare words that may stand for sections."""
    definitions: Json = {}

    def section(spec: type[Spec]) -> Json:
        schema = spec.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    def selected(registry: Mapping[str, type[Spec]], selector: str) -> Json:
        specs = dict.fromkeys(registry.values())
        bare = [name for name, spec in registry.items() if section(spec)["required"] == [selector]]
        return {"anyOf": [{"enum": bare}, *map(section, specs)]}

    def with_bare_word(spec: type[Spec]) -> Json:
        return {"anyOf": [{"enum": choices(spec.model_fields["type"].annotation)}, section(spec)]}

    layers = {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/layer"}}
    definitions["layer"] = selected(LAYERS, "type")
    for option in definitions["layer"]["anyOf"][1:]:
        keys = option["properties"]
        if "layers" in keys:
            keys["layers"] |= layers
            for key in ("shortcut", "after"):
                keys[key]["items"] = layers["items"]
        if "branches" in keys:
            keys["branches"]["items"] = {"type": "array", "items": layers["items"]}
    sweep = {"$ref": "#/$defs/sweep"}
    swept = {"anyOf": [{"type": "array", "minItems": 1}, section(RangeSpec), sweep]}
    definitions["sweep"] = {"type": "object", "minProperties": 1, "additionalProperties": swept}
    top = section(TopLevel)
    for key, schema in {
        "data": selected(SOURCES, "source"),
        "input": section(InputSpec),
        "layers": layers,
        "loss": selected(LOSSES, "type"),
        "solver": with_bare_word(SolverSpec),
        "train": section(TrainSpec),
        "sweep": sweep,
    }.items():
        top["properties"][key] = {"description": top["properties"][key]["description"], **schema}
    definitions["Filler"] = with_bare_word(Filler)
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "trainnet config"}
    loosened: Json = _loosen({**top, "$defs": definitions})
    return header | loosened


def _loosen(schema: Any) -> Any:
    """Drop pydantic's titles, and let each choice match in any letter case, as configs do."""
    if isinstance(schema, list):
        return [_loosen(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _loosen(value) for key, value in schema.items() if key != "title"}
    words = schema.get("enum") or [schema.get("const")]
    if not all(isinstance(word, str) for word in words):
        return schema
    spelled = ("[-_ ]*".join(f"[{c}{c.upper()}]" for c in folded(word)) for word in words)
    any_case = {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}
    rest = {key: value for key, value in schema.items() if key not in ("enum", "const", "type")}
    return rest | {"anyOf": [{"enum": words}, any_case]}
