"""What the layers of a forecast take and give, when its windows are scaled or laid out anew.

`network/framing.py` has the arithmetic.
"""

from dataclasses import dataclass, replace

from trainnet.netcfg.draft import Draft
from trainnet.netcfg.sections.data import DataFacts, SeriesSpec
from trainnet.netcfg.shapes import Shape


@dataclass(frozen=True)
class Framing:
    """A framing stands between a series' windows and the layers, and between those and the loss."""

    spec: SeriesSpec
    facts: DataFacts

    @classmethod
    def of(cls, draft: Draft, facts: DataFacts | None) -> "Framing | None":
        """Return the framing, or None if the layers get the windows as they are."""
        if isinstance(draft.data, SeriesSpec) and facts and draft.data.is_framed:
            return cls(draft.data, facts)
        return None

    @property
    def separate_targets(self) -> int:
        """Return the number of times that the layers run for one window."""
        return max(len(self.facts.target_inputs), 1) if self.spec.layout == "independent" else 1

    def steps_seen(self, role: str) -> int:
        """Return how many of a window's last steps a flat layout keeps of an input in this role."""
        spec = self.spec
        if role == "feature" and spec.layout == "independent":
            return 0
        return {"ahead": spec.horizon, "last": 1}.get(role, spec.window)

    @property
    def layers_input(self) -> Shape:
        spec = self.spec
        facts = self.facts
        if spec.layout == "steps":
            return Shape.of(facts.input_shape, sequence=True)
        size = sum(map(self.steps_seen, facts.input_roles))
        count = self.separate_targets
        if count == 1:
            return Shape((size,))
        return Shape((size - (count - 1) * spec.window,), steps=count)

    @property
    def layers_facts(self) -> DataFacts:
        """Return the facts that the last layer must fit."""
        if self.separate_targets == 1:
            return self.facts
        return replace(self.facts, target_shape=(self.separate_targets, self.spec.horizon))

    def check(self, draft: Draft, shape: Shape | None) -> None:
        """Add an error for each part of the config that does not go with this framing."""
        spec = self.spec
        facts = self.facts
        loss = draft.loss
        name = next(key for key in ("window_scale", "transform", "layout") if spec.changes(key))
        said = f"`{name}: {getattr(spec, name)}`"
        if shape and (shape.axes != facts.input_shape or not shape.is_sequence):
            draft.error(
                "input", f"data {said} needs the windows in their own shape", "remove `input`"
            )
        if not (spec.scales_windows or spec.layout == "independent"):
            return
        if facts.classes is not None or (spec.scales_windows and loss and loss.link == "sigmoid"):
            draft.error(f"data.{name}", f"data {said} is for amounts, not classes", "remove it")
        elif not facts.target_inputs:
            message = f"data {said} needs each target's past among the `features`"
            draft.error(f"data.{name}", message, "add the targets there, or remove `features`")
        elif loss and loss.link and (spec.changes("transform") or spec.window_scale == "deviation"):
            message = f"the loss `{loss.type}` takes no other scaling than `window_scale: mean`"
            draft.error(f"data.{name}", message, "write that, without `transform`")
        elif spec.transform == "log" and facts.target_range and facts.target_range[0] < 0:
            message = "data `transform: log` needs targets of at least 0"
            draft.error("data.transform", f"{message}, got {facts.target_range[0]:g}", "remove it")

    def check_output(self, draft: Draft, output: Shape) -> bool:
        """Return whether the layers end with a vector for each run, and add an error if not."""
        if output.steps == self.layers_input.steps and self.separate_targets > 1:
            return True
        if self.separate_targets > 1:
            message = "with `layout: independent`, the layers must keep a step for each target"
            advice = "remove any `flatten`: each target's window is a vector already"
        elif output.is_sequence:
            message = f"the network ends with {output.described()}, but this needs a vector"
            advice = "end the sequence with `flatten`, or an `rnn` with `output: last`"
        else:
            return True
        draft.error("data.layout", message, advice)
        return False
