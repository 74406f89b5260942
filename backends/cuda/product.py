"""The kernels of a matrix product."""

from dataclasses import dataclass, replace

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Pointers,
    Rows,
    Target,
    vector_width,
)
from trainnet.backends.cuda.tiling import Sizes, choose, nanoseconds
from trainnet.backends.ops import Tensor


@dataclass(frozen=True, kw_only=True)
class Product:
    """`problem` names the struct in `file` that says where A and B lie and what becomes of C."""

    file: str
    problem: str
    sizes: Sizes
    constants: Constants
    operands: Pointers
    reads: Pointers  # by the problem's `store`
    writes: Pointers
    run: int = 0  # of C's values that a pack must not cross, beside a row
    fold: int = 1  # rows that one thread stores in turn
    sums_columns: bool = False

    @property
    def c_vector(self) -> int:
        return vector_width(self.sizes.columns, self.run)

    def nanoseconds(self, target: Target) -> float:
        return nanoseconds(self.sizes, choose(self.sizes, target), target)

    def partials(self, target: Target) -> Tensor:
        splits = choose(self.sizes, target).splits
        shape = splits, self.sizes.rows + self.sums_columns, self.sizes.columns
        return Tensor(f"{self.problem}.partials", shape)

    @property
    def all_constants(self) -> Constants:
        return {
            **self.constants,
            "M": self.sizes.rows,
            "N": self.sizes.columns,
            "K": self.sizes.depth,
            "A_VECTOR": self.sizes.a_vector,
            "B_VECTOR": self.sizes.b_vector,
            "C_VECTOR": self.c_vector,
            "FOLD": self.fold,
            "SUMS_COLUMNS": self.sums_columns,
        }

    def multiplying(self, target: Target, stores: bool) -> Kernel:
        """Without `stores`, each split's sums are left in `partials`."""
        tiling = choose(self.sizes, target)
        sizes = (tiling.rows, tiling.columns, tiling.depth)
        return Kernel(
            file=self.file,
            function=f"multiply<{self.problem}>",
            constants={
                **self.all_constants,
                **{f"TILE_{axis}": size for axis, size in zip("MNK", sizes, strict=True)},
                **{f"WARPS_{axis}": count for axis, count in zip("MNK", tiling.warps, strict=True)},
                "SPLITS": tiling.splits,
                "STEPS": tiling.steps,
                "STAGES": tiling.stages,
                "USES_TF32": target.use_tf32,
                "USES_PATCH": bool(tiling.patch_floats),
                "UPDATES": stores and bool(self.writes.get("weight")),
            },
            reads={**self.operands, **(self.reads if stores else {})},
            writes={**self.writes, "partials": None}
            if stores
            else {"partials": self.partials(target)},
            blocks=tiling.blocks(self.sizes),
            shared_floats=tiling.shared_floats(self.sizes),
        )

    def kernels(self, target: Target, by_rows: bool = False) -> Kernels:
        """With `by_rows`, splits that are few enough are added up by a block for each row."""
        partials = self.partials(target)
        yield self.multiplying(target, stores=partials.shape[0] == 1)
        if partials.shape[0] > 1:
            yield self._adding(partials, target, by_rows)

    def column_sums(self, b: Tensor | None, target: Target) -> Kernels:
        """Just the last row of C, if it has one. B's rows are to that what splits are to C."""
        if b and self.sums_columns:
            writes = {name: t if "bias" in name else None for name, t in self.writes.items()}
            last = replace(self, sizes=replace(self.sizes, rows=0), writes=writes)
            yield last._adding(b.view(-1, 1, self.sizes.columns), target, by_rows=False)

    def _adding(self, partials: Tensor, target: Target, by_rows: bool) -> Kernel:
        splits, rows, columns = partials.shape
        # Few sums of many terms are shared among neighbouring threads.
        packs, sharers = rows // self.fold * columns // self.c_vector, 1
        by_rows &= packs * splits <= 8 * THREADS * rows
        threads = THREADS * (rows if by_rows else 2 * target.multiprocessors)
        while sharers < min(splits // 4, WARP) and 2 * packs * sharers <= threads:
            sharers *= 2
        return Kernel(
            file=self.file,
            function=f"add_splits<{self.problem}>",
            constants={
                **self.all_constants,
                "SPLITS": splits,
                "SHARERS": sharers,
                "BY_ROWS": by_rows,
            },
            reads={**self.reads, "partials": partials},
            writes=self.writes,
            blocks=rows if by_rows else target.blocks_for(packs * sharers),
            owns=Rows(rows) if by_rows else None,
        )
