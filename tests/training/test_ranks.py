"""Training and sweeps under `mpiexec`."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import backends
from tests.support.files import write_job
from tests.support.jobs import write_pictures
from tests.support.ranks import default_mpiexec, finished, mpiexec, on_two_hosts, rank_of, started
from tests.support.scores import approx_scores
from trainnet.training.ranks import launcher

STEADY = "--set", "solver.epsilon=1e-3", "--precision", "float32"
SWEEP = "sweep: {solver.learning_rate: {low: 1e-4, high: 0.1, log: true}}"
LONG = "--epochs", 100_000, "--set", "train.checkpoint_seconds=0.01"


def assert_close(run, other):
    ours, theirs = (load_file(f"{folder}/checkpoint.safetensors") for folder in (run, other))
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, theirs[name], rtol=1e-4, atol=1e-4, err_msg=name)
    ours, theirs = (np.loadtxt(f"{f}/metrics.csv", delimiter=",", skiprows=1) for f in (run, other))
    np.testing.assert_allclose(ours[:, :-1], theirs[:, :-1], rtol=1e-4, atol=1e-4)


def wait_for(path, job):
    while not Path(path).exists():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.01)


def test_two_ranks_match_one_process_and_speak_once(cli, backend_name):
    options = write_job(), *STEADY, "--backend", backend_name, "--json"
    alone = cli("train", *options, "--out", "alone").json
    out, err = finished(mpiexec(2, "train", *options))
    together = json.loads(out)
    assert list(Path("runs").iterdir()) == [Path(together["run"])]
    assert (err.count("epoch 8"), err.count("2, with up to 8 samples")) == (1, 1)
    assert together["test"] == approx_scores(alone["test"], abs=1e-4)
    assert_close(together["run"], "alone")


def test_uneven_shards_dropout_warps_accumulation_and_clipping_match(cli, backend_name):
    """The shards have 3, 3 and 2 rows, and the last batch of 4 leaves the third rank nothing."""
    write_pictures()
    changes = "layers.1=tanh", "solver.clip_norm=0.5", "train.patience=null", "train.epochs=3"
    options = "net.yaml", *STEADY, "--backend", backend_name, *(f"--set={c}" for c in changes)
    cli("train", *options, "--out", "alone")
    finished(mpiexec(3, "train", *options, "--out", "together"))
    assert_close("together", "alone")


def test_batch_norm_keeps_the_statistics_of_the_first_rank_s_rows(backend_name):
    """The last batch has 2 samples, so the second rank has none of it."""
    x = np.random.default_rng(0).standard_normal((10, 4)).astype(np.float32)
    data = "normalize: none, split: {validation: 0, test: 0}"
    write_job(x, np.arange(10) % 3, data, "[{type: batch_norm, name: norm}, linear]")
    options = "-b", 8, "--epochs", 1, "--set", "train.shuffle=false", "--backend", backend_name
    finished(mpiexec(2, "train", "net.yaml", *options, "--out", "run"))
    expected = 0.9 * 0.1 * x[:4].mean(0) + 0.1 * x[8:].mean(0)
    found = load_file("run/model.safetensors")["norm.running_mean"]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    _, err = finished(mpiexec(2, "train", "net.yaml", "-b", 3), status=2)
    assert err.count("use fewer ranks") == 1


@pytest.mark.parametrize(("victim", "ranks_after"), [(1, 1), (0, 2)])
def test_a_dead_rank_ends_the_job_and_any_number_resume(victim, ranks_after, cli):
    with started(default_mpiexec(2, "train", write_job(), *STEADY, *LONG, "--out", "run")) as job:
        wait_for("run/checkpoint.safetensors", job)
        rank_of(job, victim).kill()
        job.communicate(timeout=30)
    assert job.returncode != 0
    epochs = (
        len(Path("run/metrics.csv").read_text().split()) if Path("run/metrics.csv").exists() else 0
    )
    finished(mpiexec(ranks_after, "resume", "run", "--epochs", epochs + 4))
    cli("train", "net.yaml", *STEADY, "--epochs", epochs + 4, "--out", "alone")
    assert_close("run", "alone")


def test_a_frozen_rank_is_given_up():
    command = default_mpiexec(2, "train", write_job(), *LONG, "--out", "run")
    with started(command, TRAINNET_RANK_TIMEOUT="2") as job:
        wait_for("run/checkpoint.safetensors", job)
        rank_of(job, 1).suspend()
        _, err = job.communicate(timeout=30)
    assert job.returncode != 0
    assert "has not answered for 2 seconds" in err


def test_a_signal_to_any_rank_saves_the_run():
    with started(mpiexec(2, "train", write_job(), *LONG, "--out", "run")) as job:
        wait_for("run/metrics.csv", job)
        rank_of(job, 1).send_signal(signal.SIGTERM)
        _, err = job.communicate(timeout=30)
    assert (job.returncode, err.count("the run is saved")) == (130, 1)


def test_errors_are_reported_once():
    out, err = finished(mpiexec(2, "train", write_job(), "-l", "1e30", "--json"), status=1)
    assert (json.loads(out)["ok"], err.count("error: training diverged")) == (False, 1)
    first = mpiexec(1, "train", "net.yaml")
    _, err = finished([*first, ":", *first[1:], "--device", "1"], status=2)
    assert (err.count("error:"), "error: rank 1, on" in err) == (1, True)


def test_ranks_share_a_sweep():
    pytest.importorskip("optuna")
    write_job(rest=SWEEP)
    out, err = finished(mpiexec(2, "sweep", "net.yaml", "--trials", 8, "--json"))
    result = json.loads(out)
    assert (result["trials"], err.count("\ntrial ") + err.startswith("trial ")) == (8, 8)
    assert list(Path("runs").iterdir()) == [Path(result["folder"])]


def test_two_hosts_train_together(cli):
    command = on_two_hosts("train", write_job(), *STEADY, "--epochs", 40, "--out", "together")
    alone = cli("train", "net.yaml", *STEADY, "--epochs", 40, "--out", "alone", "--json").json
    finished(command)
    assert_close("together", "alone")
    assert int(Path("bytes").read_text()) > alone["steps"] * 67 * 4  # every gradient crossed


def test_two_hosts_share_a_sweep():
    pytest.importorskip("optuna")
    write_job(rest=SWEEP)
    command = on_two_hosts(
        "sweep", "net.yaml", "--trials", 16, "--epochs", 30, "--out", "s", "--json"
    )
    assert json.loads(finished(command)[0])["trials"] == 16
    assert all(f'"10.9.0.{host}/' in Path("s/journal.log").read_text() for host in (1, 2))


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_without_the_extra_trains_nothing(variable, cli, monkeypatch):
    monkeypatch.setenv(variable, "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert 'pip install ".[mpi]"' in cli("train", write_job(), status=1).err
    assert not Path("runs").exists()


def test_a_batch_script_is_no_launcher_but_srun_is(monkeypatch):
    for name, value in {"NTASKS": 8, "PROCID": 5, "LOCALID": 1}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert launcher.place().size == 1
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    assert launcher.place() == launcher.Place(8, 5, 4, 1, "SLURM_STEP_NUM_TASKS")


@pytest.mark.parametrize(
    ("has_terminal", "more", "size"),
    [
        (True, {}, 1),  # typed in `srun -n 4 --pty bash`
        (True, {"PMI_SIZE": 4}, 1),  # the same, where Slurm's default MPI is pmi2
        (False, {}, 4),  # `srun trainnet`, typed there
        (True, {"PMI_SIZE": 2, "MPI_LOCALNRANKS": 2}, 2),  # `mpiexec -n 2 trainnet`, typed there
        (True, {"SLURM_TASK_PID": os.getpid()}, 4),  # `srun -n 4 --pty trainnet`
    ],
)
def test_a_lone_command_in_a_slurm_shell_is_one_rank(has_terminal, more, size, monkeypatch):
    variables = {"SLURM_STEP_NUM_TASKS": 4, "SLURM_PTY_PORT": 40000, "SLURM_TASK_PID": 0} | more
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(launcher, "_TERMINAL", os.devnull if has_terminal else "no terminal")
    assert launcher.place().size == size


class SingleRankCommunicator:
    """NCCL refuses two ranks on one GPU, so one is all that a single GPU can try."""

    rank, size = 0, 1

    def exchange(self, item):
        return [item]

    def wait(self, is_done):
        while not is_done():
            time.sleep(0)


def test_cuda_ranks_with_a_gpu_each_go_through_nccl():
    from trainnet.backends.cuda import nccl
    from trainnet.training.ranks.summing import choose_route

    backend, values = backends.guarded("cuda"), np.arange(1000, dtype=np.float32)
    if not nccl.is_available():
        pytest.skip("no NCCL: pip install nvidia-nccl-cu12")
    route, buffer = choose_route(SingleRankCommunicator(), backend), backend.upload(values)
    route.sum(buffer)
    assert (route.description, backend.read(buffer).tolist()) == ("NCCL", values.tolist())
    backend.check_guards()
