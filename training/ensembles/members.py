"""Makes the jobs of an ensemble's members: each has its seed, and its values of the swept keys."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, gcd, log

from trainnet.common.errors import ConfigError, Diagnostic, InputError
from trainnet.common.wording import listing
from trainnet.models.ensemble import is_relative
from trainnet.models.forward import quantiles_of
from trainnet.netcfg.parsing.sweep import Dimension, Values
from trainnet.netcfg.sections.data import DataSpec
from trainnet.training.job import Job
from trainnet.training.variants import Variants

# Any other key of `data` would give the members different samples to predict.
_SAMPLE_KEYS = ("normalize", "augment")
_SERIES_KEYS = (
    "window",
    "relative",
    "window_scale",
    "transform",
    "layout",
    "recent",
    *_SAMPLE_KEYS,
)
_SEEDS = 2**64


def member_jobs(job: Job) -> list[Job]:
    """Return a job for each of `train.members`, or raise ConfigError if they make no ensemble."""
    count = job.config.train.members
    dimensions = job.config.draft.sweep
    if count == 1:
        return [job]
    if not dimensions:
        return [as_member(job, number) for number in range(count)]
    _require_same_samples(dimensions, job.require_data().spec)
    variants = Variants(job)
    made: dict[str, Job] = {}
    members = []
    for number in range(count):
        values = member_values(dimensions, number)
        settings = ", ".join(f"{key}={node.plain()}" for key, node in values.items())
        try:
            if settings not in made:
                made[settings] = variants.job(values)
            members.append(as_member(made[settings], number))
            _require_same_task(members[0], members[-1])
            _require_one_kind_of_level(members)
        except InputError as error:
            about = f"member {number} ({settings})"
            errors = (item for item in error.diagnostics if item.severity == "error")
            raise ConfigError.of([_of_member(item, about, job) for item in errors]) from error
    return members


def as_member(job: Job, number: int) -> Job:
    """Return the lone run that a member of the job's ensemble is."""
    train = job.config.train
    own = train.model_copy(update={"seed": (train.seed + number) % _SEEDS, "members": 1})
    return replace(job, config=replace(job.config, train=own), member=number)


def _of_member(error: Diagnostic, about: str, job: Job) -> Diagnostic:
    return job.config.draft.located(replace(error, message=f"{about}: {error.message}"))


def member_values(dimensions: Sequence[Dimension], number: int) -> Values:
    """Return a member's value of each swept key. They do not depend on the number of members.

    Members take each list's choices in turn, and no combination repeats before all have come up.
    They spread evenly over the ranges.
    """
    values = {}
    combinations = 1  # of the lists so far
    ranges = [dimension for dimension in dimensions if dimension.range]
    for dimension in dimensions:
        if dimension.range:
            fraction = _even_fraction(number, ranges.index(dimension), len(ranges))
            values[dimension.key] = dimension.value(_within(dimension, fraction))
            continue
        choices = dimension.choices_or_ends
        # After this many members, this list and the earlier ones would repeat together.
        period = combinations * len(choices) // gcd(combinations, len(choices))
        combinations *= len(choices)
        values[dimension.key] = choices[(number + number % combinations // period) % len(choices)]
    return values


def _even_fraction(number: int, axis: int, axes: int) -> float:
    """Return a coordinate of point `number` of a Kronecker sequence, which fills a cube evenly."""
    ratio = 2.0  # becomes the root of x^(axes + 1) = x + 1, which is the golden ratio for one axis
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (axes + 1))
    return (0.5 + number / ratio ** (axis + 1)) % 1


def _within(dimension: Dimension, fraction: float) -> float:
    """Return the value that lies at `fraction` of a range."""
    spec = dimension.range
    assert spec
    step = spec.step or dimension.is_whole
    if spec.log:
        value = exp(log(spec.low) + fraction * log(spec.high / spec.low))
    elif step:
        value = spec.low + step * int(fraction * (round((spec.high - spec.low) / step, 6) // 1 + 1))
    else:
        value = spec.low + fraction * (spec.high - spec.low)
    if dimension.is_whole:
        return round(value)
    return min(max(float(f"{value:.6g}"), spec.low), spec.high)


def _require_same_samples(dimensions: Sequence[Dimension], data: DataSpec) -> None:
    free = _SERIES_KEYS if data.is_series else _SAMPLE_KEYS
    for dimension in dimensions:
        section, key, *_ = (*dimension.key.split("."), "")
        if section == "input" or (section == "data" and key not in free):
            raise ConfigError(
                f"members cannot differ in `{dimension.key}`, as they predict the same samples",
                help=f"remove it from `sweep`; of `data`, they may differ in {listing(free)}",
                key=f"sweep.{dimension.key}",
                span=dimension.node.place,
            )


def _require_same_task(first: Job, other: Job) -> None:
    for what, ours, theirs in zip(_TASK_PARTS, _task(first), _task(other), strict=True):
        if ours != theirs:
            message = f"its {what} differ from member 0's, so the two have no mean"
            raise ConfigError(message, help="remove the value that causes it", key="sweep")


def _require_one_kind_of_level(members: Sequence[Job]) -> None:
    """Refuse `relative` beside scaled windows, as an ensemble is `relative` if any member is."""
    configs = [member.config for member in members]
    if any(map(is_relative, configs)) and any(
        getattr(c.data, "scales_windows", 0) for c in configs
    ):
        message = "some members are `relative`, and others scale their windows"
        raise ConfigError(message, help="remove `relative`", key="sweep")


_TASK_PARTS = ("inputs", "inputs' scales", "classes", "quantiles", "outputs")


def _task(job: Job) -> tuple[object, ...]:
    config = job.config
    columns = job.require_data().main.columns
    return (
        columns and columns.inputs,
        columns and (columns.own_scale, columns.series is None),
        (config.loss.for_classes, config.has_labels, config.classes),
        quantiles_of(config.loss),
        (
            config.output.size,
            config.output_length(config.input.shortest or config.input.steps or 1),
        ),
    )
