"""A whole config, resolved: every default filled in and every shape known."""

from dataclasses import dataclass
from functools import cached_property

from trainnet.common.errors import Diagnostic
from trainnet.netcfg import head
from trainnet.netcfg.draft import Draft
from trainnet.netcfg.dumping import as_yaml, dump, dump_layers
from trainnet.netcfg.framing import Framing
from trainnet.netcfg.layers.base import Layer, leaves, length_after, without_final
from trainnet.netcfg.layers.batch_norm import BatchNormSpec
from trainnet.netcfg.layers.embedding import EmbeddingSpec
from trainnet.netcfg.sections.augment import AugmentSpec
from trainnet.netcfg.sections.data import DataFacts, DataSpec
from trainnet.netcfg.sections.loss import LossSpec
from trainnet.netcfg.sections.scores import has_labels
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import TrainSpec
from trainnet.netcfg.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Config:
    """A config without errors, whose layers all have their shapes."""

    name: str
    data: DataSpec | None
    facts: DataFacts | None
    input: Shape
    layers: tuple[Layer, ...]
    loss: LossSpec
    solver: SolverSpec
    train: TrainSpec
    draft: Draft
    framing: Framing | None = None

    @property
    def output(self) -> Shape:
        if self.framing and self.framing.separate_targets > 1:
            return Shape((self.layers[-1].output.size,))
        return self.layers[-1].output

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.facts and self.facts.classes) or ()

    @property
    def has_labels(self) -> bool:
        return has_labels(self.loss, self.facts)

    @property
    def reconstructs(self) -> bool:
        """Return whether the network is an autoencoder, whose target is its input."""
        return self.facts is not None and self.facts.reconstructs

    @property
    def layers_before_loss(self) -> tuple[Layer, ...]:
        """Return the layers, without a final one that the loss applies itself."""
        return without_final(self.layers, self.loss.folds)

    @property
    def parameter_count(self) -> int:
        return sum(layer.parameter_count for layer in leaves(self.layers))

    @property
    def embedded_count(self) -> int | None:
        """Return how many whole numbers the inputs may be, if an `embedding` reads them."""
        specs = (layer.spec for layer in leaves(self.layers))
        counts = [spec.count for spec in specs if isinstance(spec, EmbeddingSpec) and spec.count]
        return min(counts, default=None)

    @property
    def gives_rates(self) -> bool:
        """Return whether the network gives `poisson` the expected counts, not their logarithms."""
        final = head.final_draft(self.draft.layers).spec
        return self.loss.link == "exp" and final is not None and final.type == "softplus"

    @property
    def warnings(self) -> list[Diagnostic]:
        return self.draft.diagnostics.in_file_order()

    @property
    def augment(self) -> AugmentSpec | None:
        """Return the augmentation, or None if it would change no sample."""
        augment: AugmentSpec | None = getattr(self.data, "augment", None)
        return augment if augment and augment.keys_in_use else None

    @property
    def target_size(self) -> int:
        """Return the number of targets in each step of the output."""
        return 1 if self.loss.for_classes else self.output.step_size // self.loss.outputs_each

    @property
    def single_value_batch_norm(self) -> Layer | None:
        """Return the first trained batch norm that gets one value per channel from a sample."""
        for layer in leaves(self.layers):
            is_learning = isinstance(layer.spec, BatchNormSpec) and not layer.spec.frozen
            if is_learning and layer.input.size == layer.input.channels:
                return layer
        return None

    def output_length(self, length: int) -> int:
        """Return the output's steps, without padding, for an input of `length` steps."""
        return length_after(self.layers, length) if self.output.is_sequence else 1

    def to_yaml(self) -> str:
        """Return text that resolves to this config from any folder."""
        return self._yaml

    @cached_property
    def _yaml(self) -> str:
        document = {
            "version": 1,
            "name": self.name,
            **({"data": dump(self.data)} if self.data else {}),
            "input": {"shape": list(self.input.axes), "sequence": self.input.is_sequence},
            "layers": dump_layers(self.draft.layers, self.layers),
            "loss": dump(self.loss),
            "solver": dump(self.solver),
            "train": dump(self.train),
        }
        return as_yaml(document)
