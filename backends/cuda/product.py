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
    """A matrix product C = A @ B. `problem` names the struct in `file` that says where A and B lie,
    and that has the epilogue."""

    file: str
    problem: str
    sizes: Sizes
    constants: Constants
    operands: Pointers
    reads: Pointers  # by the epilogue
    writes: Pointers
    inner_size: int = 0  # a pack of C crosses no multiple of this, nor the end of a row
    fold: int = 1  # rows that one thread stores in turn
    sums_columns: bool = False

    @property
    def c_vector(self) -> int:
        return vector_width(self.sizes.columns, self.inner_size)

    def nanoseconds(self, target: Target) -> float:
        return nanoseconds(self.sizes, choose(self.sizes, target), target)

    @property
    def activations(self) -> tuple[str, ...]:
        """The epilogue's pointers to a layer's values or their gradients."""
        return tuple(name for name in ("x", "y", "dx") if name in {**self.reads, **self.writes})

    def partials(self, target: Target) -> Tensor:
        return self.partials_for(choose(self.sizes, target).splits)

    def partials_for(self, splits: int) -> Tensor:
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

    def multiply_kernel(self, target: Target, stores: bool) -> Kernel:
        """Describe the tiled kernel. Unless it `stores`, each split's sums are left in
        `partials`."""
        tiling = choose(self.sizes, target)
        if target.is_crowded:  # the same sums, and more blocks fit a multiprocessor
            tiling = replace(tiling, stages=min(tiling.stages, 2))
        sizes = (tiling.rows, tiling.columns, tiling.depth)
        writes = (
            {**self.writes, "partials": None} if stores else {"partials": self.partials(target)}
        )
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
            writes=writes,
            blocks=tiling.blocks(self.sizes),
            shared_floats=tiling.shared_floats(self.sizes),
            takes_bfloat16=tuple(name for name in self.activations if name not in self.operands),
        )

    def kernels(self, target: Target, by_rows: bool = False) -> Kernels:
        """Yield the tiled kernel, and the reduction if it uses split-K. With `by_rows`, a small
        reduction has a block for each row."""
        partials = self.partials(target)
        yield self.multiply_kernel(target, stores=partials.shape[0] == 1)
        if partials.shape[0] > 1:
            yield self.reduction_kernel(partials, target, by_rows)

    def column_sums(self, b: Tensor | None, target: Target) -> Kernels:
        """Yield a kernel for only the bias's row of C, if there is one. It is the split-K
        reduction, with B's rows as the splits."""
        if b and self.sums_columns:
            writes = {name: t if "bias" in name else None for name, t in self.writes.items()}
            last = replace(self, sizes=replace(self.sizes, rows=0), writes=writes)
            yield last.reduction_kernel(b.view(-1, 1, self.sizes.columns), target, by_rows=False)

    def reduction_kernel(self, partials: Tensor, target: Target, by_rows: bool) -> Kernel:
        splits, rows, columns = partials.shape
        # When there are few sums of many terms, several neighbouring lanes take each.
        packs = rows // self.fold * columns // self.c_vector
        lanes_per_sum = 1
        by_rows &= packs * splits <= 8 * THREADS * rows
        threads = THREADS * (rows if by_rows else 2 * target.multiprocessors)
        while lanes_per_sum < min(splits // 4, WARP) and 2 * packs * lanes_per_sum <= threads:
            lanes_per_sum *= 2
        return Kernel(
            file=self.file,
            function=f"add_splits<{self.problem}>",
            constants={
                **self.all_constants,
                "SPLITS": splits,
                "LANES_PER_SUM": lanes_per_sum,
                "BY_ROWS": by_rows,
            },
            reads={**self.reads, "partials": partials},
            writes=self.writes,
            blocks=rows if by_rows else target.blocks_for(packs * lanes_per_sum),
            partition=Rows(rows) if by_rows else None,
            takes_bfloat16=self.activations,
        )
