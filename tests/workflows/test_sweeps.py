"""`trainnet sweep`, and the section that it searches."""

import csv
import errno
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.files import write_job
from trainnet.backends.cache import KernelCache
from trainnet.backends.native.backend import NativeBackend
from trainnet.cli.sweep_view import SweepProgress
from trainnet.data.tables import cells
from trainnet.models.scoring.scores import Scorer
from trainnet.netcfg.draft import read_draft
from trainnet.netcfg.schema import json_schema
from trainnet.training import job as jobs

pytest.importorskip("optuna", exc_type=ImportError)

RATE = "solver.learning_rate: {low: 1e-5, high: 0.1, log: true}"
COMMAND = [sys.executable, "-m", "trainnet", "sweep", "net.yaml", "--json", "--out", "s"]


def swept(*entries, **options):
    return write_job(rest="sweep:\n" + "".join(f"  {entry}\n" for entry in entries), **options)


def table(folder="s"):
    with Path(folder, "trials.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_winner_is_picked_on_validation_and_trains_again(cli, backend_name):
    backend = "--backend", backend_name
    command = "sweep", swept(RATE), "--trials", 14, "--at-once", 3, "--threads", 3, *backend
    outcome = cli(*command, "--out", "s", "--json")
    assert "14 trials, 3 at a time" in outcome.err
    result = outcome.json
    rows = table()
    best = result["best"]
    complete = [float(row["validation_loss"]) for row in rows if row["state"] == "complete"]
    assert (result["trials"], len(rows), complete) == (14, 14, sorted(complete))
    assert best["value"] == best["validation"]["loss"] == pytest.approx(complete[0])
    assert any(row["state"] == "pruned" and int(row["epochs"]) < 8 for row in rows)
    assert list(Path("s").glob("trial-*")) == [Path(best["run"])]
    config = yaml.safe_load(Path("s/best.yaml").read_text())
    assert config["solver"]["learning_rate"] == best["params"]["solver.learning_rate"]
    assert cli("train", "s/best.yaml", "--json", *backend).json["test"] == best["test"]
    assert cli("test", best["run"], "--json", *backend).json["loss"] == best["test"]["loss"]


def test_the_best_config_starts_from_the_sweep_s_weights(cli):
    cli("train", swept(RATE), "--epochs", 1, "--out", "start")
    options = "--trials", 2, "--epochs", 1, "--weights", "start", "--out", "s", "--json"
    best = cli("sweep", "net.yaml", *options).json["best"]
    assert cli("train", "s/best.yaml", "--json").json["test"] == best["test"]
    compared = cli("compare", "start", "s", "--json").json["runs"]
    assert {run["run"] for run in compared} == {"start", best["run"]}
    assert f"give a run inside it: `{best['run']}`" in cli("test", "s", status=2).err


def test_trials_side_by_side_repeat_whichever_is_slower(cli, monkeypatch):
    from trainnet.workflows.sweep.trial import TrialTraining

    def delayed(training, row, is_best):
        with training._slot.waiting():
            time.sleep(0.003 * (training._trial.number % 3))
        epoch_ended(training, row, is_best)

    command = "sweep", swept(RATE), "--trials", 16, "--threads", 3, "--out"
    cli(*command, "s")
    epoch_ended = TrialTraining.epoch_ended
    monkeypatch.setattr(TrialTraining, "epoch_ended", delayed)
    cli(*command, "slow")
    first, second = ([row | {"seconds": 0} for row in table(out)] for out in ("s", "slow"))
    assert first == second


def test_a_first_round_is_pruned_and_later_draws_wait_for_it(cli):
    from trainnet.workflows.sweep.study import SharedStudy

    command = "sweep", swept(RATE), "--trials", 13, "--threads", 10, "--json"
    folder = Path(cli(*command).json["folder"])
    trials = SharedStudy(folder, None, folder.name, False, 0).trials()
    assert {trial.state.name for trial in trials[:10]} == {"COMPLETE", "PRUNED"}
    assert max(trial.datetime_complete for trial in trials[:10]) <= trials[10].datetime_start


def test_trials_that_fill_the_device_go_one_after_another(cli, backend_name):
    def at_once(layers, *options):
        counts = []

        def stop(view, search, trials, count):
            counts.append(count)
            raise KeyboardInterrupt

        config = swept(RATE, layers=layers)
        options += "--backend", backend_name, "--threads", 2, "--batch-size", 128
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SweepProgress, "started", stop)
            cli("sweep", config, "--trials", 2, *options, status=130)
        return counts[0]

    large = "[{type: linear, output_size: 5000}, {type: linear, output_size: 5000}, linear]"
    assert (at_once("[linear]"), at_once(large), at_once(large, "--at-once", 2)) == (2, 1, 2)


def test_a_trial_is_one_network_and_the_best_config_keeps_its_members(cli):
    config = swept(RATE, "loss: [cross_entropy]")
    outcome = cli("sweep", config, "--trials", 2, "--set", "train.members=3", "--json")
    assert outcome.err.count("sweeping `loss` changes") == 1
    best = outcome.json["best"]
    assert yaml.safe_load(Path(best["config"]).read_text())["train"]["members"] == 3
    assert cli("resume", best["run"], "--json").json["test"] == best["test"]


def test_data_opens_once_nothing_compiles_and_test_is_scored_once(cli, monkeypatch):
    cli("train", swept(RATE))
    calls = []

    def noting(owner, name, what):
        real = getattr(owner, name)

        def noted(*arguments, **options):
            calls.append(what(*arguments))
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, noted)

    noting(jobs, "open_dataset", lambda *_: "opened")
    noting(KernelCache, "store", lambda *_: "compiled")
    noting(Scorer, "score", lambda scorer, *_: len(scorer.samples))
    split = "--set", "data.split={validation: 40, test: 20}"
    cli("sweep", "net.yaml", "--trials", 4, *split)
    assert [call for call in calls if call != 40] == ["opened", 20]


def test_bad_trials_are_recorded_and_the_sweep_goes_on(cli):
    config = swept("solver.learning_rate: [0.03, 1e30, -1]", "solver.type: [adam, '=1+1']")
    outcome = cli("sweep", config, "--trials", 25, "--out", "s", "--json")
    assert set(outcome.json["states"]) == {"complete", "diverged", "invalid"}
    assert outcome.json["best"]["params"] == {"solver.learning_rate": 0.03, "solver.type": "adam"}
    assert {row["solver.type"] for row in table()} == {"adam", "'=1+1"}
    assert sum(int(row["epochs"]) for row in table()) == 8  # the same values train only once


def test_a_sweep_without_a_complete_trial_fails(cli):
    config = swept("solver.learning_rate: [1e30]")
    assert "none of 2 trials" in cli("sweep", config, "--trials", 2, "--out", "s", status=1).err
    assert "diverged at step" in table()[0]["note"]


def test_a_sweep_that_met_a_full_device_goes_on_once_there_is_room(cli, monkeypatch):
    command = "sweep", swept("solver.learning_rate: [0.03]"), "--out", "s", "--json", "--trials"
    with monkeypatch.context() as patch:
        patch.setattr(NativeBackend, "free_memory", lambda _: 64)
        assert "raise `--trials`" in cli(*command, 2, status=2).err
    assert cli(*command, 3).json["states"] == {"complete": 1, "invalid": 2}


def test_choices_may_be_lists_and_change_the_data(cli):
    config = swept("solver.betas: [[0.5, 0.9]]", "data.normalize: [minmax]")
    best = cli("sweep", config, "--trials", 1, "--set", "train.monitor=accuracy", "--json").json[
        "best"
    ]
    assert best["params"] == {"solver.betas": [0.5, 0.9], "data.normalize": "minmax"}
    assert best["value"] == best["validation"]["accuracy"]
    assert "normalize: minmax" in Path(best["run"], "config.yaml").read_text()


@pytest.mark.parametrize("storage", [(), ("--storage", "sqlite:///s.db")], ids=["journal", "sql"])
def test_the_same_command_goes_on(storage, cli):
    first = cli("sweep", swept(RATE), "--trials", 2, "--json", *storage).json
    before = table(first["folder"])
    more = cli("sweep", "net.yaml", "--trials", 4, "--json", *storage).json
    assert (more["trials"], more["folder"]) == (4, first["folder"])
    kept = {(row["trial"], row["seconds"]) for row in table(more["folder"])}
    assert {(row["trial"], row["seconds"]) for row in before} < kept
    assert Path(first["best"]["run"], "model.safetensors").exists()
    assert Path(more["folder"], "journal.log").exists() != bool(storage)


def test_a_file_system_without_locks_still_sweeps(cli, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    outcome = cli("sweep", swept(RATE), "--trials", 2, "--out", "s", "--json")
    assert outcome.json["trials"] == 2
    assert not list(Path("s").glob("*.marker"))


def test_a_database_that_breaks_is_no_bug(cli, monkeypatch):
    def spoil(*_):
        with closing(sqlite3.connect("s.db")) as database:
            database.execute("drop table trials")

    monkeypatch.setattr("trainnet.cli.sweep_view.SweepProgress.trial_ended", spoil)
    outcome = cli("sweep", swept(RATE), "--storage", "sqlite:///s.db", status=1)
    assert "the `--storage` failed: no such table" in outcome.err


def test_hosts_that_make_the_tables_at_once_all_start(cli, monkeypatch):
    from sqlalchemy.exc import IntegrityError

    from trainnet.workflows.sweep import stores

    def lose_the_race(url):
        monkeypatch.setattr(stores, "RDBStorage", real)
        raise IntegrityError("create table", None, Exception("duplicate key value"))

    real = stores.RDBStorage
    monkeypatch.setattr(stores, "RDBStorage", lose_the_race)
    command = "sweep", swept(RATE), "--trials", 2, "--threads", 2, "--storage", "sqlite://"
    assert cli(*command, "--json").json["trials"] == 2


def test_a_wrong_storage_costs_neither_the_folder_nor_its_runs(cli):
    assert "give a database URL" in cli("sweep", swept(RATE), "--storage", "what", status=2).err
    first = cli("sweep", "net.yaml", "--trials", 1, "--json").json
    Path(first["folder"], "journal.log").unlink()
    assert "does not hold" in cli("sweep", "net.yaml", status=2).err
    assert Path(first["best"]["run"], "model.safetensors").exists()


def test_a_host_with_a_disk_of_its_own_trains_the_winner_again(cli):
    command = "sweep", swept(RATE), "--trials", 2, "--json", "--storage", "sqlite:///s.db", "--out"
    here, there = (cli(*command, out).json["best"] for out in ("here", "there"))
    assert (here["trial"], here["test"]) == (there["trial"], there["test"])
    assert Path(there["run"], "model.safetensors").is_relative_to("there")


def test_two_processes_share_the_work_and_make_up_for_a_killed_one(cli):
    cli("train", swept(RATE))
    command = [*COMMAND, "--trials", "12", "--epochs", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as victim:
        while b"trial 1" not in (line := victim.stderr.readline()):
            assert line
        while Path("s/journal.log").read_text().count('"owner"') < 5:
            time.sleep(0.002)
        victim.kill()
    with Path("s/journal.log").open("ab") as journal:
        journal.write(b'{"op_code": 5, "wor')
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(process.communicate(timeout=120)[0]) for process in both)
    assert first == second
    assert first["trials"] == len({row["solver.learning_rate"] for row in table()}) == 12


def test_a_silent_host_s_trial_is_made_up(cli, monkeypatch):
    from trainnet.workflows.sweep import study

    folder = Path(cli("sweep", swept(RATE), "--trials", 1, "--json").json["folder"])
    lost = study.SharedStudy(folder, None, folder.name, False, 0).study.ask()
    lost.set_user_attr("owner", {"host": "elsewhere", "pid": 1})
    monkeypatch.setattr(study, "SILENT_SECONDS", 0.3)
    assert "waiting" in cli("sweep", "net.yaml", "--trials", 2).err
    assert sorted(row["trial"] for row in table(folder)) == ["0", "2"]


def test_a_process_that_was_taken_for_dead_goes_on(cli, monkeypatch):
    from trainnet.workflows.sweep import search, study

    def lose_the_first(own, trial, *others):
        if trial.number == 0:
            study.SharedStudy(own.folder, None, own.folder.name, False, 0).give_up(0)
        train(own, trial, *others)

    train = search.Search._train
    monkeypatch.setattr(search.Search, "_train", lose_the_first)
    assert cli("sweep", swept(RATE), "--trials", 1, "--json").json["best"]["trial"] == 1


def test_ctrl_c_gives_up_only_the_running_trials(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cli("sweep", swept(RATE), "--trials", 1, "--out", "s")
    with monkeypatch.context() as patch:
        patch.setattr("trainnet.workflows.sweep.space.Space.job", interrupt)
        assert "same command" in cli("sweep", "net.yaml", "--out", "s", status=130).err
    assert cli("sweep", "net.yaml", "--trials", 2, "--out", "s", "--json").json["trials"] == 2


@pytest.mark.parametrize(
    ("entry", "said", "marked"),
    [
        ("solver.learning_rat: [0.1]", "did you mean `learning_rate`", "solver.learning_rat"),
        ("layers.hiden.output_size: [4]", "did you mean `hidden`", "layers.hiden.output_size"),
        ("train.batch_size: []", "1 to 100 choices", "[]"),
        ("train.batch_size: 8", "a range or", "8"),
        ("train.batch_size: [8, 8]", "twice", "8"),
        ("train.batch_size: [big]", "a whole number", "big"),
        ("solver.l1: {low: 2, high: 1}", "swap them", "2"),
        ("solver.l1: {low: 0, high: 1, log: true}", "above 0", "0"),
        ("solver.l1: {low: 0, hgih: 1}", "did you mean `high`", "hgih"),
        ("solver.momentum: [0.5]", "does not apply", "0.5"),
        ("train.monitor: [loss]", "cannot be swept", "train.monitor"),
    ],
)
def test_validate_points_at_a_mistake(entry, said, marked, cli):
    (error,) = cli("validate", swept(entry), "--json", status=2).json["errors"]
    assert said in f"{error['message']} {error['help']}"
    assert (error["line"], f"  {entry}"[error["column"] - 1 :][: len(marked)]) == (6, marked)


def test_ranges_follow_their_keys_and_keys_may_need_each_other(cli):
    config = swept(
        "train: {batch_size: {low: 1, high: 64}}",
        "solver.l1: {low: 0, high: 1}",
        "solver.momentum: {low: 0, high: 0.9}",
        "solver.type: [adam, sgd]",
    )
    assert [item.is_whole for item in read_draft(Path(config)).sweep] == [True, False, False, False]
    assert cli("validate", config, "--json").json["warnings"] == []
    jsonschema.validate(yaml.safe_load(Path(config).read_text()), json_schema())


def test_refusals(cli, monkeypatch):
    assert "no `sweep` section" in cli("sweep", write_job(), status=2).err
    cli("train", swept(RATE), "--out", "run")
    cli("sweep", "net.yaml", "--trials", 1, "--out", "s")
    for arguments, said in {
        ("-l", "0.1"): "which the sweep searches",
        ("--set", "data.split.validation=0"): "no validation split",
        ("--out", "run"): "already holds a run",
        ("--out", "s", "--epochs", "2"): "another config",
        ("--out", "s", "--storage", "sqlite:///s.db"): "began without",
    }.items():
        assert said in cli("sweep", "net.yaml", *arguments, status=2).err
    mark = Path("s/sweep.json")
    mark.write_text(mark.read_text().replace('"version": 1', '"version": 2'))
    assert "upgrade" in cli("sweep", "net.yaml", "--out", "s", status=2).err
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install" in cli("sweep", "net.yaml", status=1).err


def test_a_sweep_keeps_reading_its_table_as_it_began(cli, monkeypatch):
    rows = "".join(f"{row % 12 + 5} kg,{row % 7},{row % 4 + row / 50}\n" for row in range(60))
    Path("t.csv").write_text(f"pack,a,y\n{rows}")
    Path("net.yaml").write_text(
        "data: {source: table, path: t.csv, target: y}\nlayers: [linear]\nloss: mse\n"
        f"train: {{epochs: 1}}\nsweep: {{{RATE}}}\n"
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(cells, "unit", lambda cell: None)  # release 0.1.0 read `5 kg` as a word
        first = cli("sweep", "net.yaml", "--trials", 1, "--json").json
    assert "shape: [13]" in Path(first["best"]["config"]).read_text(encoding="utf-8")
    assert jobs.read_job(Path(first["best"]["config"])).config.data.units is False
    assert jobs.read_job(Path("net.yaml")).config.input.size == 2
    later = cli("sweep", "net.yaml", "--trials", 2, "--json")
    assert "are read as when" in later.err
    assert (later.json["folder"], later.json["trials"]) == (first["folder"], 2)
    other = cli("sweep", "net.yaml", "--trials", 1, "--set", "data.features=[a]", "--json").json
    assert other["folder"] != first["folder"]
