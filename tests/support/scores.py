"""Compares scores, which hold mappings that `pytest.approx` refuses."""

import pytest


def approx_scores(scores, **tolerances):
    if isinstance(scores, dict):
        return {name: approx_scores(part, **tolerances) for name, part in scores.items()}
    return pytest.approx(scores, nan_ok=True, **tolerances)
