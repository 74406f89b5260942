"""The warnings that a finished run's scores call for."""

from pathlib import Path

from tests.support.files import amounts, write_job
from trainnet.training.findings import findings_of
from trainnet.training.job import read_job
from trainnet.training.result import Result


def test_a_band_that_holds_too_few_test_values_gets_a_warning(cli):
    config = read_job(Path(write_job(*amounts(), rest="loss: quantile"))).config

    def messages(coverage):
        scores = {"test": {"coverage": coverage}, "validation": None}
        result = Result("run", "native", epochs=1, steps=1, train_seconds=1, best_epoch=1, **scores)
        return [finding.message for finding in findings_of(config, result)]

    assert messages(0.7) == []
    assert messages(0.4) == ["the band should hold 80% of the test values, but holds 40%"]
