"""The scalers and samples that the runs on one data set have in common."""

import numpy as np
import pytest

from trainnet.training.ensembles.members import member_jobs
from trainnet.training.job import read_job
from trainnet.training.shared_samples import scalers_of

RNN = "{type: rnn, hidden_size: 4}, linear"
CHOICES = [f"[{{type: embedding, output_size: 3}}, {RNN}]", f"[{RNN}]"]


@pytest.mark.parametrize("choices", [CHOICES, CHOICES[::-1]])
def test_only_the_members_without_an_embedding_get_scaled_inputs(choices, tmp_path):
    np.savez(tmp_path / "words.npz", x=np.arange(200).reshape(40, 5) % 9, y=np.arange(40) % 2)
    config = tmp_path / "net.yaml"
    config.write_text(
        f"data: {{source: arrays, path: words.npz}}\nlayers: {choices[0]}\n"
        f"train: {{members: 2}}\nsweep: {{layers: [{', '.join(choices)}]}}\n"
    )
    jobs = member_jobs(read_job(config))
    centers = {job.config.embedded_count: scalers_of(job).inputs.center for job in jobs}
    assert centers == {9: (0,), None: pytest.approx((4,), abs=0.3)}
