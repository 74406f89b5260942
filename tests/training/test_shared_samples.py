"""Members that use one data set each get the scalers and the input that their layers need."""

import numpy as np
import pytest

from trainnet.models.ensemble import fitted_like
from trainnet.models.model_file import Model
from trainnet.models.predictions import fitted_config
from trainnet.training.ensembles.joining import Joined
from trainnet.training.ensembles.members import member_jobs
from trainnet.training.job import read_job
from trainnet.training.shared_samples import scalers_of

RNN = "{type: rnn, hidden_size: 4}, linear"
CHOICES = [f"[{{type: embedding, output_size: 3}}, {RNN}]", f"[{RNN}]", "[linear]"]


@pytest.mark.parametrize("choices", [CHOICES, CHOICES[::-1]])
def test_members_may_read_the_same_samples_in_different_ways(choices, tmp_path):
    np.savez(tmp_path / "words.npz", x=np.arange(200).reshape(40, 5) % 9, y=np.arange(40) % 2)
    config = tmp_path / "net.yaml"
    config.write_text(
        f"data: {{source: arrays, path: words.npz}}\nlayers: {choices[0]}\n"
        f"train: {{members: 3}}\nsweep: {{layers: [{', '.join(choices)}]}}\n"
    )
    jobs = member_jobs(read_job(config))
    for job in jobs:
        center = 0 if job.config.embedded_count else 4
        assert np.mean(scalers_of(job).inputs.center) == pytest.approx(center, abs=0.3)

    # The ensemble checks new data against the embedding, whichever member has it.
    models = [Model(job.config, scalers_of(job), {}, "", {}, None, 1) for job in jobs]
    joined = Joined.of(list(zip(jobs, models, strict=True)))
    assert joined.model.config.embedded_count == joined.job.config.embedded_count == 9

    # One member takes a vector, and the others a sequence.
    fitted = fitted_config(joined.model.config, jobs[0].dataset.main)
    assert {fitted_like(job.config, fitted).input.axes for job in jobs} == {(5,), (5, 1)}
