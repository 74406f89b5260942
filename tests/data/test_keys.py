"""The time and the id are guessed, and then proved from the values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.support.tables import daily, dataset_of, said
from trainnet.data.tables.keys import find_keys
from trainnet.data.tables.table_file import of_frame
from trainnet.data.times import Times

HOURS = pd.date_range("2023-02-26", periods=120, freq="h")
HALVES = pd.date_range("2023-02-26", periods=192, freq="30min")
DAYS = pd.date_range("2022-11-01", periods=430)
MONTHS = pd.date_range("1998-03-01", periods=60, freq="MS")
QUARTERS = pd.date_range("1995-01-01", periods=40, freq="QS")
YEARS = pd.date_range("1990-01-01", periods=30, freq="YS")
SUNDAYS = pd.date_range("2013-06-02", periods=160, freq="7D")
MONDAYS = SUNDAYS + pd.Timedelta("1D")
SPRINGS = MONTHS[MONTHS.month < 5]
MIDWEEK = SUNDAYS + pd.Timedelta("3D")  # a health week belongs to the year of its Wednesday


def day_of(stamps):
    return stamps.strftime("%Y-%m-%d")


def wave(count):
    return 100 + 10 * np.sin(np.arange(count) / 4) + np.random.default_rng(0).normal(size=count)


def keys_of(frame):
    return find_keys(of_frame("table", frame), ("y",))


def quarters(spelling):
    ordinals = ["1st", "2nd", "3rd", "4th"]
    return [
        spelling.format(
            q=s.quarter, y=s.year, yy=f"{s:%y}", next=s.year + 1, nth=ordinals[s.quarter - 1]
        )
        for s in QUARTERS
    ]


SPELLINGS = {
    "hhmm": (HOURS, {"d": day_of(HOURS), "hour": HOURS.hour * 100}),
    "hhmmss": (HOURS, {"d": day_of(HOURS), "Zeit": HOURS.hour * 10_000}),
    "hours in words": (HOURS, {"d": day_of(HOURS), "h": HOURS.strftime("H%H")}),
    "hour ending": (HOURS + pd.Timedelta("1h"), {"d": day_of(HOURS), "HE": HOURS.hour + 1}),
    "half hours": (HALVES, {"d": day_of(HALVES), "SP": np.arange(192) % 48}),
    "minutes of the day": (HALVES, {"d": day_of(HALVES), "n": np.arange(192) % 48 * 30}),
    "hour and minute": (HALVES, {"d": day_of(HALVES), "hr": HALVES.hour, "min": HALVES.minute}),
    "a range of clocks": (HOURS, {"d": day_of(HOURS), "t": HOURS.strftime("%H:00 - %H:59")}),
    "a close range": (HOURS, {"d": day_of(HOURS), "t": HOURS.strftime("%H:00-%H:59")}),
    "roman quarters": (QUARTERS, {"J": QUARTERS.year, "Q": ["I", "II", "III", "IV"] * 10}),
    "a range": (HOURS, {"MTU": HOURS.strftime("%d.%m.%Y %H:00 - %d.%m.%Y %H:59 (CET)")}),
    "a range of days": (SUNDAYS, {"w": day_of(SUNDAYS) + "/" + day_of(MIDWEEK)}),
    "unix": (HOURS, {"opened": HOURS.as_unit("s").asi8}),
    "unix nanoseconds": (HOURS, {"x": HOURS.as_unit("ns").asi8}),
    "digits": (HOURS, {"MESS": HOURS.strftime("%Y%m%d%H").astype(int)}),
    **{
        digits: (DAYS, {"date": DAYS.strftime(digits).astype(int)})
        for digits in ("%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y", "%Y%j")
    },
    "yyyyq": (QUARTERS, {"period": QUARTERS.year * 10 + QUARTERS.quarter}),
    **{
        stamp: (HOURS, {"t": [f"{hour:{stamp}}" for hour in HOURS]})
        for stamp in (
            "%d/%b/%Y:%H:%M:%S +0000",
            "%d%b%Y:%H:%M:%S",
            "%d-%b-%y %I.%M.%S.000000 %p",
            "%Y%m%d_%H%M%S",
            "%Y:%m:%d %H:%M:%S",
            "%Y-%m-%dT%H:%MZ[Europe/London]",
            "%a %b %d %Y %H:%M:%S GMT+0000 (Greenwich Mean Time)",
            "Mi., %d.%m.%Y %H:%M",
        )
    },
    "eastern marks": (DAYS, {"d": [f"{d.year}년 {d.month}월 {d.day}일" for d in DAYS]}),
    "foreign parts": (DAYS, {"año": DAYS.year, "mes": DAYS.month, "día": DAYS.day}),
    "parts that stay the same": (
        HOURS[:48] + pd.Timedelta("50min"),
        {"#YY": 2023, "MM": 2, "DD": HOURS.day[:48], "hh": HOURS.hour[:48], "mm": 50},
    ),
    "new year": (
        DAYS[50:70],
        {"yr": DAYS.year[50:70], "mo": DAYS.month[50:70], "day": DAYS.day[50:70]},
    ),
    "day of the year": (DAYS, {"year": DAYS.year, "jday": DAYS.day_of_year}),
    "month names": (MONTHS, {"Jahr": MONTHS.year, "Monat": MONTHS.strftime("%b")}),
    "foreign months": (
        DAYS,
        {"d": DAYS.strftime("%d. %b %Y").str.replace("Mar", "Mär").str.replace("Aug", "août")},
    ),
    "health weeks": (SUNDAYS, {"YEAR": MIDWEEK.year, "WEEK": (MIDWEEK.day_of_year + 6) // 7}),
    "weeks from 0": (SUNDAYS, {"year": MIDWEEK.year, "week": MIDWEEK.strftime("%U").astype(int)}),
    "year-week": (MONDAYS, {"KW": MONDAYS.strftime("%G-%V")}),
    "week/year": (MONDAYS, {"KW": MONDAYS.strftime("%V/%G")}),
    "year-week by %W": (MONDAYS, {"KW": MONDAYS.strftime("%Y-%W")}),
    "a few weeks": (MONDAYS[31:42], {"week": MONDAYS[31:42].strftime("%G-%V")}),
    "yyyyqq": (QUARTERS, {"period": QUARTERS.year * 100 + QUARTERS.quarter}),
    "yyyy.q": (QUARTERS, {"period": QUARTERS.year + QUARTERS.quarter / 10}),
    "four months a year": (SPRINGS, {"month": SPRINGS.strftime("%Y-%m")}),
    **{
        year: (QUARTERS, {"J": quarters(year), "Q": quarters("Q{q}")})
        for year in ("FY{yy}", "FY {y}", "{y}/{next}")
    },
    "seasons": (YEARS, {"s": [f"{year}-{(year + 1) % 100:02}" for year in YEARS.year]}),
    **{
        spelling: (QUARTERS, {"p": quarters(spelling)})
        for spelling in (
            "{y}-{nth} Quarter",
            "Q{q} '{yy}",
            "{q}Q{yy}",
            "Quarter {q}, {y}",
            "{y}-T{q}",
            "{y}K{q}",
            "{y}-{q}",
            "Q{q} FY{yy}",
            "FY{y}-Q{q}",
        )
    },
}


@pytest.mark.parametrize("way", SPELLINGS)
def test_the_time_is_found_in_any_spelling_and_order(way):
    stamps, columns = SPELLINGS[way]
    frame = pd.DataFrame({"saved": "2024-09-22", **columns, "y": wave(len(stamps))})
    for order in (frame.index, frame.index[::-1], frame.sample(frac=1, random_state=0).index):
        keys = keys_of(frame.loc[order])
        assert (keys.time, keys.id) == (tuple(columns), ())
        assert_array_equal(keys.times.instants, stamps.as_unit("us").asi8[order])


def test_amounts_in_the_range_of_times_are_no_time():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "revenue": random.integers(10**9, 2 * 10**9, 200),
            "built": random.integers(1900, 2020, 200),
            "rooms": random.integers(1, 13, 200),
            "time": random.uniform(0, 90, 200),
            "y": wave(200),
        }
    )
    assert keys_of(frame).time == ()


def test_ids_are_the_columns_that_make_unbroken_series():
    random = np.random.default_rng(0)
    grid = pd.MultiIndex.from_product([day_of(DAYS[:30]), range(1, 7), range(1, 5)])
    frame = grid.to_frame(index=False, name=["d", "Filiale", "Ware"])
    frame["visits"] = random.integers(0, 300, len(frame))
    frame["sky"] = random.choice(["rain", "sun"], len(frame))
    frame["y"] = np.tile(random.uniform(0, 500, 24), 30) + wave(len(frame))
    assert keys_of(frame).id == ("Filiale", "Ware")
    shops = frame.assign(Filiale=np.tile(np.arange(1, 25), 30)).drop(columns="Ware")
    assert (keys_of(shops).time, keys_of(shops).id) == (("d",), ("Filiale",))  # and no 24 hours
    assert not keys_of(frame.drop(columns="Ware")).is_proved


@pytest.mark.parametrize(
    ("step", "spelled"),
    [
        (3000, lambda s: f"{s // 3600}:{s // 60 % 60:02}:00"),
        (40.5, lambda s: f"{s // 60:02.0f}:{s % 60:04.1f}"),
        (40.5, lambda s: f"{s // 60 % 60:02.0f}:{s % 60:04.1f}"),
        (0.5, lambda s: f"{s // 60:02.0f}:{s % 60:05.2f}"),
    ],
)
def test_a_stopwatch_is_a_time(step, spelled):
    seconds = np.arange(120) * step
    keys = keys_of(pd.DataFrame({"since": map(spelled, seconds), "y": np.sin(seconds)}))
    assert keys.time == ("since",)
    assert_array_equal(keys.times.instants, Times.of_numbers(seconds * 1.0).instants)


def test_series_on_clocks_of_their_own_are_no_weekdays():
    seconds = np.arange(300) // 3 * 600 + np.tile([5, 7, 200], 100)
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    rooms = pd.DataFrame({"at": stamps, "room": ["a", "b", "c"] * 100, "y": wave(300)})
    assert keys_of(rooms).id == ("room",)
    levels = np.tile([8, 30, 19], 100) + wave(300) / 10
    assert keys_of(rooms.assign(room=[1, 2, 3] * 100, y=levels)).id == ("room",)
    overlapping = {"d": [*DAYS[:200], *DAYS[197:397]], "site": np.repeat(["a", "b"], 200)}
    assert keys_of(pd.DataFrame({**overlapping, "y": wave(400)})).id == ("site",)
    assert keys_of(pd.DataFrame({**overlapping, "d": DAYS[:400], "y": wave(400)})).id == ()
    for days in (DAYS, DAYS[DAYS.day_of_week < 5]):
        frame = pd.DataFrame({"d": days, "Tag": days.day_name(), "y": days.day_of_week * 100.0})
        assert keys_of(frame).id == ()


def init(cli, table, *options, status=0):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    Path("data.csv").write_bytes(text.encode())
    Path("net.yaml").unlink(missing_ok=True)
    outcome = cli("init", "data.csv", *options, status=status)
    return " ".join((outcome.err + outcome.out).split())


def test_init_ends_with_what_it_read(cli):
    table = pd.concat([daily().assign(shop=shop, units=np.arange(120.0)) for shop in "ab"])
    table.iloc[0, 1] = np.nan
    words = init(cli, table, "--target", "units")
    for line in (
        "239 used, 1 left out",
        "2023-01-20 to 2023-05-19, in steps of 1 day",
        "2, of 119 to 120 rows: a, b",
        "`units` from 0 to 119",
    ):
        assert line in words


def test_what_is_not_proved_is_asked(cli):
    table = daily()
    assert "is the oldest first?" in init(cli, table[["units"]], "--horizon", 2)
    assert "is the oldest first?" in said(dataset_of(table[["units"]]))
    assert "oldest" not in said(dataset_of(None, "time: []"))
    refusal = init(cli, pd.concat([table, table]), "--horizon", 2, status=2)
    assert "120 different times in `date`" in refusal
    assert "`data.id`" in refusal
    fiscal = pd.DataFrame(
        {"year": 2000 + np.arange(96) // 12, "month": (np.arange(96) + 6) % 12 + 1}
    )
    refusal = init(cli, fiscal.assign(y=wave(96)), "--horizon", 2, status=2)
    assert "on line 8, the column `month` goes back" in refusal


def test_times_that_sorting_would_scramble_are_refused(cli):
    table = daily()
    days = pd.DatetimeIndex(table.date)
    swapped = np.where(days.day < 13, days.strftime("%m/%d/%Y"), days.strftime("%d/%m/%Y"))
    for dates, words in (
        (days.strftime("%d-%b"), "`20-Jan`, which is not a date with a year"),
        (days.strftime("%b %d 06:00"), "not a date with a year"),
        (swapped, "`02/01/2023`, whose day and month seem to be the other way round"),
        (table.date.replace("2023-02-01", "2032-02-01"), "line 14, the column `date` gives the"),
        (table.date.replace("2023-02-01", "2023-03-01"), "`2023-03-01`, far from the times"),
    ):
        assert words in init(cli, table.assign(date=dates), "--horizon", 2, status=2)
    as_text = table.assign(date=days.strftime("%d/%m/%Y")).sort_values("date")
    assert "2023-01-20 to 2023-05-19" in init(cli, as_text, "--target", "units")


def test_the_hour_that_comes_twice_keeps_its_order_when_the_newest_row_is_first(cli):
    local = pd.date_range("2023-10-28 22:00", periods=120, freq="5min", tz="Europe/Berlin")
    table = pd.DataFrame({"at": local.tz_localize(None), "units": np.arange(120.0)})
    assert_array_equal(dataset_of(table[::-1]).main.targets[:, 0], table.units)


def test_rows_split_by_a_thousands_mark_are_no_gaps(cli):
    rows = [f"{day},{990 + n % 20:,}" for n, day in enumerate(day_of(DAYS[:120]))]
    expected = "on line 12, the column `units` is followed by more cells"
    assert expected in init(cli, "\n".join(["date,units", *rows]), status=2)
    assert expected in said(dataset_of(None, "missing: fill"))


def test_dropped_subtotals_break_no_series(cli):
    months = [f"{year}-{month:02}" for year in range(2015, 2021) for month in range(1, 14)]
    table = pd.DataFrame({"month": months, "units": wave(78)})
    assert "`2015-13`, which is not a time" in init(cli, table, status=2)
    assert list(dataset_of(table, "missing: drop").main.timeline.edges) == [0, 72]
    table.loc[4, "month"] = "May"
    assert list(dataset_of(table, "missing: drop").main.timeline.edges) == [0, 4, 71]


def test_the_layouts_of_statistics_offices(cli):
    rows = [
        f"{day.year if day.quarter == 1 else ''};Q{day.quarter};{value:.1f};1"
        for day, value in zip(QUARTERS, wave(40), strict=True)
    ]
    words = init(cli, "\n".join(["Prices;;;", ";;index;base", *rows]), "--target", "index")
    assert "1995-01-01 to 2004-10-01, in steps of 3 months" in words
    long = pd.DataFrame({"year": DAYS.year, "month": DAYS.month, "day": DAYS.day, "y": wave(430)})
    by_day = long[:426].pivot(index=["year", "month"], columns="day", values="y").add_prefix("d")
    assert "426 used, 0 left out" in init(cli, by_day.to_csv(), "--horizon", 2)


def test_text_that_was_not_understood_is_shown_and_counted(cli):
    table = daily().astype(str)
    dates = table.assign(date=pd.to_datetime(table.date).dt.strftime("%d %b %Y"))
    dates["date"] = dates.date.str.replace("May", "Maj")
    expected = "on line 103, the column `date` holds `01 Maj 2023`, which is not a time"
    assert expected in init(cli, dates, "--target", "units", status=2)
    assert f"{expected} like the others; 19 of" in said(dataset_of(None, "missing: drop"))
    table.loc[118:, "units"] = "12 boxes"
    expected = "on line 120, the column `units` holds `12 boxes`, which is not a number; 2 of"
    assert expected in init(cli, table, "--target", "units", status=2)
    assert expected in said(dataset_of(table[["date", "units"]], "missing: fill"))
    table.loc[118:, "units"] = "closed"
    assert "holds `closed`" in init(cli, table, "--target", "units")
    assert "missing_values: [closed]" in Path("net.yaml").read_text()


def test_row_numbers_in_any_order_are_no_feature(cli):
    random = np.random.default_rng(0)
    table = daily()[["units"]].assign(
        kept=random.permutation(150)[:120], price=random.permutation(10**6)[:120]
    )
    table.index = random.permutation(10**5)[:120]
    assert dataset_of(table.to_csv(), "", "table").spec.features == ("price",)


def test_nights_and_weekends_are_no_skipped_times(cli):
    for freq in ("B", "bh"):
        stamps = pd.date_range("2023-01-02 09:00", periods=120, freq=freq)
        assert "skips" not in said(dataset_of(daily().assign(date=stamps)))
        assert "skips times in 1 place" in said(dataset_of(daily().assign(date=stamps).drop(52)))


def test_unfinished_last_rows_get_a_warning(cli):
    table = daily()
    assert "far below" not in said(dataset_of(table))
    table.loc[119, "units"] = 300
    assert "`units` ends with 1 row far below all before" in said(dataset_of(table))
    table.loc[110:, "units"] = 0
    shops = pd.concat([daily().assign(shop="a"), table.assign(shop="b")])
    assert "`units` of `b` ends with 10 rows far" in said(dataset_of(shops, "id: shop"))
    table["units"] = [1, 3, 6, 2] * 29 + [1, 3, 2, 0]
    assert "far below" not in said(dataset_of(table))


def test_zeros_go_on_after_the_last_sale(cli):
    table = pd.concat([daily().assign(item="a"), daily()[:100].assign(item="b")])[
        ["date", "item", "units"]
    ]
    found = dataset_of(table, "id: item, resample: {every: 1d, how: sum, empty: zero}").main
    assert_array_equal(np.bincount(found.timeline.series), [120, 120])


def test_a_wide_table_is_a_forecast_unless_its_titles_may_be_features(cli):
    table = pd.DataFrame(wave(1200).reshape(30, 40), columns=range(1980, 2020))
    table.insert(0, "kind", ["a", "b"] * 15)
    assert "30, of 40 rows" in init(cli, table)
    assert "is no series" in init(cli, table, "--target", 2019, "--horizon", 2, status=2)
    assert "tells `2019` from the rest" in init(cli, table, "--target", 2019)
    assert "tells `fat` from the rest" in init(cli, table.assign(fat=wave(30)))
