"""Tables as people save them: the same result as the clean file, or a message with the cause."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.tables import daily, dataset_of, long_table, said, write_config
from trainnet.data.tables import pieces

TABLE = daily()
CLEAN = TABLE.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def saved(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def lines(*parts):
    return "\n".join(parts) + "\n"


def with_units(spell):
    return TABLE.assign(units=TABLE.units.map(spell))


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def assert_reads_as_clean(found):
    expected = dataset_of(CLEAN, path="clean.csv").main
    assert_allclose(found.inputs, expected.inputs, rtol=1e-6)
    assert_allclose(found.targets, expected.targets, rtol=1e-12)
    assert_array_equal(found.timeline.times.instants, expected.timeline.times.instants)


WAYS = {
    "semicolons": saved(sep=";", decimal=","),
    "semicolons and points": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "tabs and commas": saved(sep="\t", decimal=","),
    "pipes": saved(sep="|"),
    "spaces": saved(sep=" ").replace(" ", "   "),
    "quoted": saved(quoting=csv.QUOTE_ALL),
    "quoted decimal commas": saved(decimal=","),
    "thousands": saved(with_units("{:,.2f}".format)),
    "german thousands": saved(with_units(german), sep=";", decimal=","),
    "french thousands": saved(with_units(lambda v: german(v).replace(".", "\u202f")), sep=";"),
    "currency": saved(with_units("${:,.2f}".format)),
    "true minus": CLEAN.replace(",-", ",\u2212"),
    "excel's hint": "sep=;\n" + saved(sep=";", decimal=","),
    "padded": CLEAN.replace(",", "  , "),
    "capitals": CLEAN.upper(),
    "title": "Sales of the shop\nExported by a till, version 2\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\nShop:,North,,\n" + CLEAN,
    "comments": "# shop: 7\n# unit: pieces\n" + CLEAN,
    "units": lines(HEADER, ",pcs,°C,", *ROWS),
    "footer": CLEAN + "Total,198765.4,,\n\nSource: the till\n",
    "footer in two cells": CLEAN + "Exported,2024-01-01,,\n",
    "empty rows": lines(HEADER, "", *ROWS[:9], ",,,", "  ", *ROWS[9:], "", ",,,"),
    "empty columns": lines(*(f",{row.replace(',', ',,', 1)},," for row in (HEADER, *ROWS))),
    "index": TABLE.to_csv(),
    "header twice": lines(HEADER, *ROWS[:50], HEADER, *ROWS[50:]),
    "newest first": saved(TABLE[::-1]),
    "shuffled": saved(TABLE.sample(frac=1, random_state=0)),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_reads_the_same(way):
    found = dataset_of(WAYS[way]).main
    assert_reads_as_clean(found)
    assert str(found.columns.inputs[-1]).lower() == "sky=überall"


def test_init_makes_the_same_choices_for_each(cli):
    def choices(content):
        write_config(content)
        Path("net.yaml").unlink()
        return str(cli("init", "data.csv", "--target", "units", "--json").json["choices"]).lower()

    expected = choices(CLEAN)
    for way, content in WAYS.items():
        assert choices(content) == expected, way


@pytest.mark.parametrize("piece", [1 << 23, 9000])
def test_a_long_file_whose_oddities_come_late(piece, monkeypatch):
    monkeypatch.setattr(pieces, "_LONG_BYTES", piece)
    monkeypatch.setattr(pieces, "_PIECE_BYTES", piece)
    table = daily(30_000, start="1900-01-01").assign(sky="rain\nall day")
    table.loc[29_000, "sky"] = "überall"
    rows = saved(table, sep=";", decimal=",", lineterminator="\r\n").split("\r\n")
    rows[29_500] = rows[29_500].replace(";1", ";1.", 1).replace(";2", ";2.", 1)
    found = dataset_of(
        lines(*rows, "Summe;1,5;;").encode("cp1252"), "split: {validation: 0, test: 0}"
    )
    assert_allclose(found.main.targets[:, 0], table.units)
    assert str(found.main.columns.inputs[-1]) == "sky=überall"


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%Y/%m/%d"),
        *("%Y%m%d", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%A, %B %d, %Y", "%d%b%Y"),
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
        *(
            "%d/%m/%Y %H.%M.%S",
            "%Y年%m月%d日",
            "%Y-%m-%d %H:%M:%S EST",
            "%a %b %d %H:%M:%S %Y",
            "%Y-%m-%d %H",
            "%Y-%m-%d %H:%M:%S +0000 UTC",
        ),
    ],
)
def test_dates_in_any_spelling(spelling):
    dates = pd.to_datetime(TABLE.date).dt.strftime(spelling)
    assert_reads_as_clean(dataset_of(TABLE.assign(date=dates)).main)


@pytest.mark.parametrize(
    ("origin", "unit"), [("1970", "1s"), ("1970", "1ms"), ("1899-12-30", "1D")]
)
def test_dates_as_numbers(origin, unit):
    dates = (pd.to_datetime(TABLE.date) - pd.Timestamp(origin)) // pd.Timedelta(unit)
    assert_reads_as_clean(dataset_of(TABLE.assign(date=dates)).main)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%d/%m/%Y", "%Y%m", "%m.%Y", "%Y.%m"]
)
def test_months(spelling):
    months = pd.date_range("1962-01-01", periods=120, freq="MS")
    times = dataset_of(TABLE.assign(date=months.strftime(spelling))).main.timeline.times
    assert times.written() == list(months.strftime("%Y-%m-%d"))


@pytest.mark.parametrize("spelling", ["{}", "Q{}", "q0{}"])
def test_years_and_quarters(spelling):
    quarters = pd.date_range("1962-01-01", periods=120, freq="QS")
    table = TABLE[["units"]].assign(
        year=quarters.year, quarter=quarters.quarter.map(spelling.format)
    )
    assert dataset_of(table).main.timeline.times.written() == list(quarters.strftime("%Y-%m-%d"))


def test_date_and_time_in_separate_columns():
    hours = pd.date_range("2023-01-30", periods=120, freq="h")
    for columns in (
        {"Date": hours.strftime("%d/%m/%Y"), "Time": hours.strftime("%H.%M.%S")},
        {"Date": hours.strftime("%Y-%m-%d"), "hour": hours.hour},
        {"year": hours.year, "month": hours.month, "day": hours.day, "hour": hours.hour},
        {"Year": hours.year, "Month": hours.strftime("%b"), "Day": hours.day, "Hour": hours.hour},
    ):
        dataset = dataset_of(TABLE[["units"]].assign(**columns))
        assert (dataset.spec.time, dataset.spec.features) == (tuple(columns), ("units",))
        assert dataset.main.timeline.times.written() == list(hours.strftime("%Y-%m-%d %H:%M:%S"))


def test_day_and_month_that_decide_the_order_are_asked_for(cli):
    days = [f"{day:02}/{month:02}/2023" for month in range(1, 11) for day in range(1, 13)]
    config = write_config(TABLE.assign(date=days))
    (error,) = cli("validate", config, "--json", status=2).json["errors"]
    assert "`data.time_format`, such as `%d/%m/%Y` or `%m/%d/%Y`" in error["help"]
    assert (Path(error["file"]).name, error["line"]) == ("data.csv", 3)
    times = dataset_of(None, "time_format: '%d/%m/%Y'").main.timeline.times
    assert times.written()[:2] == ["2023-01-01", "2023-01-02"]
    assert (
        "not a time that fits `%Y-%m`"
        in cli("validate", config, "--set", "data.time_format='%Y-%m'", status=2).err
    )


def test_a_mark_that_may_be_either_is_asked_for(cli):
    table = TABLE[["date", "units"]].assign(units=TABLE.units.map("{:,.0f}".format))
    config = write_config(saved(table, sep=";"))
    assert "set `data.decimal`" in cli("validate", config, status=2).err
    assert dataset_of(None, "decimal: '.'").main.targets[0, 0] == round(TABLE.units[0])
    assert dataset_of(None, "decimal: ','").main.targets[0, 0] == round(TABLE.units[0]) / 1000


def test_one_column_of_decimal_commas():
    found = dataset_of(saved(TABLE[["units"]], sep=";", decimal=","))
    assert_allclose(found.main.targets[:, 0], TABLE.units)


def test_a_table_without_a_header():
    found = dataset_of(saved(TABLE.iloc[:, 1:], header=False), "target: 0", "table")
    assert found.spec.features == ("1", "2")
    assert_allclose(found.main.targets[:, 0], TABLE.units)


def test_another_encoding_is_asked_for(cli):
    text = CLEAN.replace("überall", "東京").replace("sun", "、晴れ").encode("shift_jis")
    assert "set `data.encoding`" in cli("validate", write_config(text), status=2).err
    assert "sky=東京" in map(str, dataset_of(None, "encoding: shift_jis").main.columns.inputs)


def test_workbooks_and_parquet(cli):
    typed = TABLE.assign(date=pd.to_datetime(TABLE.date))
    typed.set_index("date").to_parquet("data.parquet")
    assert_reads_as_clean(dataset_of(None, path="data.parquet").main)
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"about": ["the shop", "its sales"]}).to_excel(book, sheet_name="Notes")
        typed.to_excel(book, sheet_name="North", startrow=3, startcol=2, index=False)
        book.sheets["North"]["A1"] = "Sales report"
    assert_reads_as_clean(dataset_of(None, path="data.xlsx").main)
    with pd.ExcelWriter("data.xlsx", mode="a") as book:
        typed.assign(units=typed.units.mask(typed.index == 4)).to_excel(book, sheet_name="South")
    assert (
        "name one in `data.sheet`"
        in cli("validate", write_config(None, path="data.xlsx"), status=2).err
    )
    error = cli("validate", "net.yaml", "--set", "data.sheet=south", status=2).err
    assert "sheet `South`, row 6, the column `units` has no value" in error


@pytest.mark.parametrize(
    ("row", "column", "words"),
    [
        ("2023-03-01,1500.5,,sun", 19, "`temp` has no value"),
        ("2023-03-01,1500.5,NA,sun", 19, "`temp` has no value"),
        ("2023-03-01,?,1.5,sun", 12, "`units` has no value: `?`"),
        ("2023-03-01,1500.5,inf,sun", 19, "`temp` has no value: `inf`"),
        ("2023-03-01,1500.5,warm,sun", 19, "`temp` holds `warm`, which is not a number"),
        ("2023-03-01,1500.5,-200,sun", 19, "`temp` has no value: `-200`"),
        ("2023-03-01,1500.5", 18, "`temp` has no value"),
        ("2023-03-01,1500.5,1.5,sun,x", 23, "more cells than the table has"),
        ("2023-02-31,1500.5,1.5,sun", 1, "`date` holds `2023-02-31`, which is not a time"),
    ],
)
def test_a_gap_is_pointed_at_and_can_be_dropped(row, column, words, cli):
    text = lines("A title", HEADER, "", *ROWS[:40], row, *ROWS[41:])
    config = write_config(text, "missing_values: [-200]")
    (error,) = cli("validate", config, "--json", status=2).json["errors"]
    assert (Path(error["file"]).name, error["line"], error["column"]) == ("data.csv", 44, column)
    assert words in error["message"]
    assert "`drop` or `fill`" in error["help"]
    found = dataset_of(None, "missing_values: [-200], missing: drop").main
    assert (found.rows, found.row_shape) == (119, (5,))
    assert set(found.sample_ids) == {*range(40 - 7), *range(40, 119 - 7)}  # none spans the gap


def test_a_late_row_that_is_too_long(cli):
    rows = saved(daily(900)).splitlines()
    for extra, words in ((",x", "on line 801"), (",x,y", "line 801 has 6 cells")):
        text = lines(*rows[:800], rows[800] + extra, *rows[801:])
        assert words in cli("validate", write_config(text), status=2).err


def test_fill_carries_values_forward_and_drops_leading_gaps():
    table = TABLE.copy()
    table.loc[[0, 1, 50, 51], "units"] = np.nan
    found = dataset_of(table, "missing: fill")
    assert_allclose(found.main.inputs[:, 0], table.units.ffill()[2:])
    assert_array_equal(np.flatnonzero(found.main.filled), [48, 49])
    assert {41, 42}.isdisjoint(found.main.sample_ids)
    assert "filled 2 rows and dropped 2 rows" in said(found)


def test_default_features_say_what_they_leave_out():
    table = TABLE.assign(
        No=range(1, 121),
        sparse=np.where(TABLE.index % 10, np.nan, 1.5),
        remark=[f"note {row}" for row in range(120)],
        logged=TABLE.date,
    )
    found = dataset_of(table)
    assert found.spec.features == ("units", "temp", "sky")
    for reason in ("row numbers", "90% missing", "text with 120 values", "times"):
        assert f"` ({reason})" in said(found)


def test_a_counter_that_starts_again_is_no_time():
    found = dataset_of(TABLE[["units"]].assign(month=np.arange(120) % 12 + 1))
    assert (found.spec.time, found.spec.features) == ((), ("units", "month"))


def test_repeated_and_skipped_times_are_counted():
    notes = said(dataset_of(pd.concat([TABLE[:30], TABLE[29:60], TABLE[63:90], TABLE[91:]])))
    assert "1 repeated time" in notes
    assert "skips times in 2 places" in notes
    assert "newest row first" in said(dataset_of(TABLE[::-1]))


def test_words_match_in_any_case_and_only_training_defines_them():
    table = TABLE.copy()
    table.loc[3, "sky"], table.loc[119, "sky"] = "RAIN ", "snow"
    names = list(map(str, dataset_of(table).main.columns.inputs))
    assert names == ["units", "temp", "sky=rain", "sky=sun", "sky=überall"]


def bomb():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/workbook.xml", "x")
        archive.infolist()[0].file_size = 2**50
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (HEADER, "has a header, but no rows"),
        ("<!DOCTYPE html><p>403</p>", "is a web page"),
        (CLEAN.replace("units", "unit"), "did you mean `unit`"),
        (lines(HEADER, *ROWS[:10]), "has 6 rows of the 10 in"),
        (CLEAN + '2024-01-01,"1', "quote that is never closed"),
        ("a," * 30_000 + "\n" + "1," * 30_000, "more than 20,000 columns"),
        ("a" * (2 << 20), "over 1 MiB"),
        (b"PAR1 cut off", "not a whole Parquet file"),
        (b"PK\x03\x04 cut off", "cannot unpack"),
        (bomb(), "the limit is"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_files_that_are_no_table(content, words, cli):
    assert words in cli("validate", write_config(content), status=2).err


@pytest.mark.parametrize("per_step", [False, True])
def test_a_long_table_of_sequences(per_step):
    table, lengths = long_table(per_step)
    layers = (
        f"layers: [{{type: rnn, hidden_size: 5, output: {['last', 'sequence'][per_step]}}}, linear]"
    )
    keys = "id: run, time: t, target: kind"
    found = dataset_of(table.sample(frac=1, random_state=0), keys, "sequences", layers).main
    assert_array_equal(found.lengths, lengths)
    assert_allclose(found.inputs[found.real_steps(np.arange(60))][:, 0], table.level, rtol=1e-6)
    expected = table.kind if per_step else table.kind[table.t == 0]
    assert_array_equal(found.real_targets().ravel(), expected)


@pytest.mark.parametrize("separator", [";", "\t", "|", ","])
def test_points_between_hundreds_are_thousands(separator):
    whole = TABLE[["date"]].assign(units=(TABLE.units - 600).round().astype(int))
    text = saved(whole.assign(units=whole.units.map(lambda v: german(v)[:-3])), sep=separator)
    assert_array_equal(dataset_of(text).main.targets[:, 0], whole.units)


def test_one_bare_number_does_not_make_thousands(cli):
    cells = ["0", *(f"{1 + value % 9:.3f}" for value in TABLE.units[1:])]
    config = write_config(saved(TABLE[["date"]].assign(units=cells), sep=";"))
    assert "set `data.decimal`" in cli("validate", config, status=2).err


def test_headers_as_r_and_numpy_write_them():
    numbers = TABLE[["temp", "units"]]
    np.savetxt("numpy.txt", numbers, header="temp units")
    numbers.set_axis(range(1, 121)).to_csv("r.txt", sep="\t", index_label=False)
    for path in ("numpy.txt", "r.txt"):
        found = dataset_of(None, "", "table", path=path)
        assert found.spec.features == ("temp",)
        assert_allclose(found.main.targets[:, 0], TABLE.units)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            lines("date,units", *(f"{d},{v - 600:,.0f}" for d, v in TABLE.to_numpy()[:, :2])),
            "more cells",
        ),
        (saved(TABLE[["units"]].mask(TABLE[["units"]] == TABLE.units[9])), "on line 11"),
        (CLEAN.replace(",sun", ',"sun', 2), "is not closed until"),
        (saved(TABLE.assign(date=TABLE.date.str.replace("-", "~"))), "set `data.time_format`"),
        (lines("sky,units", *(f"sun,{value}" for value in TABLE.units), "rain,"), "on line 122"),
    ],
    ids=["unquoted thousands", "a lone gap", "stray quotes", "an odd date", "a last gap"],
)
def test_rows_never_vanish_quietly(text, words, cli):
    assert words in cli("validate", write_config(text), status=2).err


def test_totals_are_proved_by_their_sums_under_any_name():
    rows = [f'shop {n},"{5000 + n:,}",{n % 7}' for n in range(120)]
    total = '"607,140",357'
    for lines in (
        [*rows, f"Total,{total}"],
        [*rows, f"All regions,{total}"],
        [f"Ensemble,{total}", *rows],
        [*rows, "Average,5059.5,2.98", "Std Dev,34.8,2.0"],
    ):
        found = dataset_of("\n".join(["shop,units,staff", *lines]), "", "table")
        assert found.main.rows == 120
        assert "passed over" in said(found)
    sparse = pd.DataFrame(2 * np.eye(20, dtype=int)).add_prefix("word").assign(units=range(20))
    sparse.iloc[-1, :3] = 2  # each of these is the sum of its column
    assert dataset_of(sparse, "", "table").main.rows == 20


def test_totals_are_footers_only_when_they_are_no_data():
    shops = TABLE[["sky", "units"]]
    for last in ("average,3.5", "Total,3.5\nTotal,4.5"):
        assert dataset_of(saved(shops) + last, "", "table").main.rows == 121 + last.count("\n")
    for last in (f"Total,{shops.units.sum():.2f}", f",{shops.units.sum():.2f}", "\nSource: a till"):
        assert dataset_of(saved(shops) + last, "", "table").main.rows == 120
    sums = f"\n{TABLE.temp.sum():.1f},{TABLE.units.sum():.2f}"
    assert dataset_of(saved(TABLE[["temp", "units"]]) + sums, "", "table").main.rows == 120


def test_ids_that_only_look_alike_stay_apart():
    for ids in (("1.1", "1.10"), ("ABC", "abc")):
        table = pd.concat([TABLE.assign(store=name) for name in ids])
        assert sorted(dataset_of(table, "id: store").main.timeline.names) == list(ids)


def test_a_station_file_with_units_flags_and_remarks():
    months = pd.date_range("2005-01-01", periods=120, freq="MS")
    rows = [
        f"  {month:%Y  %m}  {value}{'#' if at > 40 else ''}{'  Provisional' if at > 115 else ''}"
        for at, (month, value) in enumerate(zip(months, TABLE.units, strict=True))
    ]
    found = dataset_of(
        lines("A field", "New values are marked with a #.", "yyyy mm units", "hours", *rows)
    )
    assert_allclose(found.main.targets[:, 0], TABLE.units)
    assert found.main.timeline.times.written()[-1] == "2014-12-01"
    assert "4 remarks after the last column, such as `Provisional` on line 121" in said(found)


def test_comments_and_headers_of_two_levels():
    numbers = saved(TABLE[["temp", "units"]], header=False, sep=" ")
    found = dataset_of("# the shop\n#\n# heat and units sold\n" + numbers, "target: 1", "table")
    assert found.spec.features == ("0",)
    levels = pd.MultiIndex.from_product(
        [["units", "temp", "sky"], ["ABC"]], names=["Price", "Ticker"]
    )
    found = dataset_of(TABLE.set_index("date").set_axis(levels, axis=1).to_csv())
    assert_reads_as_clean(found.main)
    assert found.spec.time == ("date",)
    assert "passed over 2 lines above" in said(found)


def test_shorthand_for_numbers():
    cells = ["1.05K", "2.5M", "<1", ">90", "7*", "≤3", "<-40", "$ -", *map(str, range(112))]
    found = dataset_of(TABLE.assign(units=cells))
    assert_array_equal(found.main.targets[:8, 0], [1050, 2.5e6, 0.5, 90, 7, 1.5, -40, 0])
    assert "read `<1` in `units` as 0.5; it has 2 cells with `<`" in said(found)
    assert "mixes" not in said(found)
    for unlike in (["12%", "0.12"], ["$5", "5 kr"]):
        assert "without their signs" in said(dataset_of(TABLE.assign(units=unlike * 60)))
    assert "read `1.05K` in `units` as 1,050" in said(found)
    sizes = dataset_of(TABLE.assign(sky=["5K", "10K"] * 60)).main.columns.inputs
    assert str(sizes[-1]) == "sky=5K"


@pytest.mark.parametrize("titles", ["%Y", "%Y [YR%Y]", "%d/%m/%Y", "d_%Y"])
def test_a_wide_table_reads_as_a_long_one(titles, cli):
    years = pd.date_range("1980-01-31", periods=40, freq="12ME")
    values = TABLE.units.to_numpy().reshape(3, 40)
    table = pd.DataFrame(values, columns=years.strftime(titles)).assign(total=values.sum(1))
    table.insert(0, "land", ["a", "b", "c"])
    found = dataset_of(table, "id: land, normalize: none")
    assert (found.spec.features, found.main.timeline.names) == (("units",), ("a", "b", "c"))
    assert_allclose(found.main.targets[:, 0], TABLE.units)
    table.iloc[1, 5] = np.nan
    (error,) = cli("validate", write_config(table, "id: land"), "--json", status=2).json["errors"]
    assert (error["line"], error["column"]) == (3, 35)


@pytest.mark.parametrize("source", ["table", "windows"])
def test_a_class_that_is_spelled_like_a_gap(source):
    table = TABLE.assign(units=np.resize(["walk", "run", "NULL"], 120))
    keys = "missing: fill, window: 3" if source == "windows" else "missing: fill"
    found = dataset_of(table, keys, source)
    assert "`NULL` in `units` is read as a gap and not as a class, in 40 rows" in said(found)
    assert ("left out 40 rows without a target" in said(found)) == (source == "table")
    assert "NULL" not in said(dataset_of(table, f"{keys}, missing_values: ['NULL']", source))
    kept = dataset_of(table, f"{keys}, classes: [walk, run, 'NULL']", source)
    assert set(kept.main.distinct_targets) == {"walk", "run", "NULL"}


def test_a_gap_marker_with_a_fraction():
    table = TABLE.assign(temp=TABLE.temp.mask(TABLE.index == 9, -99.9))
    table.astype({"temp": np.float32}).to_parquet("data.parquet")
    found = dataset_of(None, "missing: drop, missing_values: [-99.9]", path="data.parquet")
    assert found.main.rows == 119
    text = saved(table, sep=";", decimal=",")
    assert dataset_of(text, "missing: drop, missing_values: ['-99,9']").main.rows == 119


def test_resampling_leaves_static_columns_as_they_are():
    table = TABLE[["date", "units"]].assign(area=0.1, town="Ulm").drop(index=range(30, 50))
    keys = "static: [area, town], resample: {every: 2d, how: sum, empty: zero}"
    assert_allclose(dataset_of(table, keys).main.inputs[:, 1:], [[0.1, 1]] * 61, rtol=1e-6)


def test_a_mistyped_loss_is_not_taken_for_none(cli):
    config = write_config(TABLE.assign(units=np.arange(120) % 3), "", "table")
    assert "trained as amounts" in cli("validate", config).err
    assert "amounts" not in cli("validate", config, "--set", "loss=crossentropie", status=2).err


def test_a_test_file_may_not_give_a_sequence_two_labels(cli):
    long_table(per_step=True)[0].to_csv("test.csv", index=False)
    keys = "id: run, time: t, target: kind, path: data.csv, test_path: test.csv"
    layers = "layers: [{type: rnn, hidden_size: 5}, linear]"
    config = write_config(long_table()[0], keys, "sequences", layers)
    assert "`kind` changes within a sequence" in cli("validate", config, status=2).err
