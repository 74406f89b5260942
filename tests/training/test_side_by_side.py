"""Slots: how a device is divided, and what the trainings in them share."""

import time
from pathlib import Path

import numpy as np
import pytest

from tests.support.files import write_job
from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.shortage import DeviceFullError
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.ensembles.members import member_jobs
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.many.side_by_side import SideBySide
from trainnet.training.many.tasks import Task
from trainnet.training.many.train_many import train_many


def job_of(**settings):
    overrides = [Override(key.replace("__", "."), str(value)) for key, value in settings.items()]
    return read_job(Path(write_job()), overrides)


def test_cores_go_to_separate_networks_unless_sharing_a_step_is_quicker():
    def threads(plan, count):
        return [slot.threads for slot in SideBySide(NativeBackend(4), plan, count).slots]

    small = job_of().plan
    large = job_of(layers__hidden__output_size=4096, train__batch_size=128).plan
    assert threads(small, 8) == threads(large, 8) == [1, 1, 1, 1]
    assert threads(small, 5) == [1, 1, 1]
    assert threads(large, 2) == [2, 2]
    assert threads(large, 5) != threads(small, 5)


def test_slots_share_the_data_and_give_a_lone_run_s_bits(backend, tmp_path, monkeypatch):
    jobs = member_jobs(job_of(train__members=3, train__max_steps=3))
    copies = []
    upload = type(backend).upload

    def noted(slot, values):
        buffer = type(backend).__bases__[1].upload(slot, values)
        copies.append((values.ctypes.data, buffer.address))
        return buffer

    monkeypatch.setattr(type(backend), "upload", noted)
    outcomes = train_many([Task(job, "") for job in jobs], backend, TrainingListener())
    assert (len(copies), len(set(copies))) == (6, 2)  # the inputs and the targets
    monkeypatch.setattr(type(backend), "upload", upload)
    alone = Trainer(jobs[2], backend, TrainingListener())
    assert alone.run(tmp_path / "alone").test == outcomes[2].result.test
    for name, values in alone.best.model.state.items():
        np.testing.assert_array_equal(outcomes[2].model.state[name], values)


def test_trainings_that_do_not_fit_together_go_in_waves(monkeypatch):
    plan = job_of().plan
    side_by_side = SideBySide(NativeBackend(4), plan, 8)
    waiting, placed, done = iter(range(8)), set(), []

    def work(slot):
        def build():
            if len(placed) == 2:
                raise DeviceFullError("full")
            placed.add(slot)

        for number in waiting:
            with side_by_side.placed(slot, build):
                with slot.waiting():
                    time.sleep(0.002)
                placed.remove(slot)
            done.append(number)

    side_by_side.run(work)
    assert sorted(done) == list(range(8))
    waiting, placed = iter(range(8)), {"another", "program"}
    with pytest.raises(DeviceFullError):
        side_by_side.run(work)
    monkeypatch.setattr(NativeBackend, "free_memory", lambda _: 7 * plan.nbytes)
    assert len(SideBySide(NativeBackend(4), plan, 8).slots) == 2


def test_ordered_steps_follow_the_announced_work_and_not_the_clock():
    side_by_side = SideBySide(NativeBackend(2), job_of().plan, 2)
    order = []

    def work(slot):
        number = side_by_side.slots.index(slot)
        for _ in range(3):
            side_by_side.in_order(slot)
            order.append(number)
            side_by_side.advance(slot, (2, 3)[number])
            with slot.waiting():
                time.sleep((0.01, 0)[number])

    side_by_side.run(work)
    assert order == [0, 1, 0, 1, 0, 1]
