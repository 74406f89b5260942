"""A loaded model keeps its plans, and one sample gives what it gives among others."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trainnet
from tests.support.files import blobs, write_job
from tests.support.sales import sales
from trainnet.models import forecast, loaded_network
from trainnet.models.engine import Engine
from trainnet.network import buckets

pytestmark = pytest.mark.filterwarnings("error")


def one_by_one(model, x, **each):
    arguments = ({name: values[at : at + 1] for name, values in each.items()} for at in range(9))
    return np.concatenate([model.predict(x[[at]], **given) for at, given in enumerate(arguments)])


def test_one_sample_is_checked_and_compiles_once(cli, backend_name, monkeypatch):
    run = trainnet.train(write_job(data="missing_values: [-999]"), backend=backend_name).run
    model, x = trainnet.load(run, backend_name), blobs()[0]
    together = model.predict(x)
    alone = one_by_one(model, x)
    assert_allclose(alone, together[:9], atol=1e-6)
    monkeypatch.setattr(loaded_network, "_FEED_VALUES", 200)
    assert_array_equal(trainnet.load(run, backend_name).predict(x), together)

    monkeypatch.setattr(Engine, "place", pytest.fail)
    calls = [x[:1], x[:37], x[1:2], x] * 50
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, calls))
    expected = [alone[:1], together[:37], alone[1:2], together] * 50
    assert all(map(np.array_equal, results, expected))
    for wrong in (np.nan, np.inf, -999):
        with pytest.raises(trainnet.DataError, match=r"`x\[0, 2\]` is .*\n.*help: mend it"):
            model.predict(np.float32([[1, 2, wrong, 4]]))
    with pytest.raises(trainnet.InputError, match="scales many series"):
        model.predict(x[:1], series="a")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_used_model_can_be_copied_and_forked(cli):
    model, x = trainnet.load(trainnet.train(write_job()).run), blobs()[0]
    expected = model.predict(x[:1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x[:1]), expected)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.predict(x[:1]), expected), daemon=True
    )
    with model._predictor.lock:  # as if another thread were predicting
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_one_sequence_with_its_length(cli, monkeypatch):
    random = np.random.default_rng(0)
    x, lengths = random.standard_normal((60, 5, 2), np.float32), random.integers(2, 6, 60)
    write_job(x, x[..., 0], layers="[{type: linear, output_size: 1}]", lengths=lengths)
    model = trainnet.load(trainnet.train("net.yaml", epochs=1).run)
    x[np.arange(5) >= lengths[:, None]] = 1e6
    expected = model.predict(x, lengths)[:9]
    assert_allclose(one_by_one(model, x, lengths=lengths), expected, atol=1e-6)
    with pytest.raises(trainnet.DataError, match=r"`lengths\[0\]` is 6"):
        model.predict(x[:1], [6])

    # With a long one among them, the short sequences run in a bucket of their own.
    x = np.concatenate([x, np.ones((60, 95, 2), np.float32)], 1)
    lengths[7] = 100
    x[7] = 0.5
    padded = model.predict(x, lengths)
    monkeypatch.setattr(buckets, "_LOADING", 0)
    with mock.patch.object(Engine, "place", autospec=True, side_effect=Engine.place) as place:
        assert_allclose(model.predict(x, lengths), padded, atol=1e-6)
    assert [call.args[1].gather.x.shape[1] for call in place.call_args_list] == [5, 100]


def test_one_window_and_a_long_forecast(cli, monkeypatch):
    table = sales(stores=3, days=60)[0]
    data = {"source": "series", "target": "units", "features": ["units"], "id": "store"}
    data |= {"time": "date", "window": 7, "horizon": 3, "relative": True}
    config = {"data": data, "layers": ["flatten", "linear"]}
    model = trainnet.load(trainnet.train(config, data=table, epochs=1).run)
    x = table.units.to_numpy(np.float32)[:63].reshape(9, 7, 1)
    names = ["S00", "new", "S02"] * 3
    assert_allclose(one_by_one(model, x), model.predict(x), rtol=1e-5)
    assert_allclose(one_by_one(model, x, series=names), model.predict(x, series=names), rtol=1e-5)

    history = table[table.store == "S00"]
    in_rounds = model.predict(history, steps=8).units
    values = history.units.tolist()
    for done, start in ((0, 0), (3, 3), (6, 5)):  # the last round starts early
        window = np.reshape(values[60 + start - 7 : 60 + start], (1, 7, 1))
        values += model.predict(window, series="S00")[0, done - start :].tolist()
    assert_allclose(in_rounds, values[60:], rtol=1e-5)
    monkeypatch.setattr(forecast, "_WORTH_COMPILING", 0)
    assert_allclose(model.predict(history, steps=8).units, in_rounds, rtol=1e-5)
