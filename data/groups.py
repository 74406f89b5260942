"""Divides groups of samples, each of which must stay whole."""

import numpy as np

from trainnet.data.raw_data import Array


class Groups:
    """The groups that some samples belong to, numbered from 0.

    `codes` has each sample's group, and `classes` each sample's class number.
    """

    def __init__(self, codes: Array, classes: Array | None) -> None:
        _, self.of_sample, self.sizes = np.unique(codes, return_inverse=True, return_counts=True)
        self.classes = None if classes is None else self._commonest(classes)

    def __len__(self) -> int:
        return len(self.sizes)

    def _commonest(self, classes: Array) -> Array:
        """Return the class that most of each group's samples have."""
        width = np.int64(classes.max()) + 1
        pairs, counts = np.unique(self.of_sample * width + classes, return_counts=True)
        groups, labels = np.divmod(pairs, width)
        order = np.lexsort((-counts, groups))
        commonest: Array = labels[order[np.searchsorted(groups[order], np.arange(len(self)))]]
        return commonest

    def cut(self, order: Array, counts: tuple[int, ...]) -> list[Array]:
        """Cut the groups, in this order, into parts of about `counts` samples, and return a mask of
        each part's samples. A part gets at least one group, unless its count is 0."""
        totals = np.cumsum(self.sizes[order])
        masks = []
        start = 0
        for place, edge in enumerate(np.cumsum(counts)):
            stop = start
            if counts[place]:
                room = len(self) - np.count_nonzero(counts[place + 1 :])
                stop = int(np.clip(np.abs(totals - edge).argmin() + 1, start + 1, room))
            masks.append(np.isin(self.of_sample, order[start:stop]))
            start = stop
        return masks

    def dealt(self, order: Array, folds: int) -> Array:
        """Return a fold for each sample, so that the folds are alike in size and in classes.

        The largest groups go first, each to the fold that has least of its commonest class.
        """
        classes = np.zeros(len(self), np.intp) if self.classes is None else self.classes
        held = np.zeros((classes.max() + 1, folds), np.int64)
        totals = np.zeros(folds, np.int64)
        fold_of = np.empty(len(self), np.intp)
        for group in order[np.argsort(-self.sizes[order], kind="stable")]:
            fold = fold_of[group] = np.lexsort((totals, held[classes[group]]))[0]
            held[classes[group], fold] += self.sizes[group]
            totals[fold] += self.sizes[group]
        of_sample: Array = fold_of[self.of_sample]
        return of_sample
