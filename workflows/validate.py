"""Checks a config and its local data, and runs nothing. `trainnet validate` starts here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from trainnet.common.errors import Diagnostic, Source
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.layers.base import listed_layers
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.ensembles.members import member_jobs
from trainnet.training.job import Job, check


@dataclass(frozen=True)
class Verdict:
    """What was found in one config. `job` is None if the config has errors."""

    file: str
    diagnostics: list[Diagnostic]
    job: Job | None = None

    def count(self, severity: str) -> int:
        return sum(item.severity == severity for item in self.diagnostics)

    def to_json(self) -> dict[str, list[dict[str, Any]]]:
        located = [replace(item, file=item.file or self.file) for item in self.diagnostics]
        layers = listed_layers(self.job.config.layers) if self.job else ()
        return {
            "errors": [item.to_json() for item in located if item.severity == "error"],
            "warnings": [item.to_json() for item in located if item.severity != "error"],
            "layers": [{"file": self.file, **layer.to_json()} for layer in layers],
        }


def validate(config: Source, overrides: Sequence[Override]) -> Verdict:
    """Return the verdict on a sound config, or raise one ConfigError with every mistake."""
    job = check(parse_draft(config, overrides))
    if job.dataset:
        member_jobs(job)
    return Verdict(config.name, job.config.warnings, job)
