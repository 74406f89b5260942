"""However pictures and their labels are laid out, each gets its own label and its own part."""

import random
from pathlib import Path

import pytest

from tests.support.media import write_shades
from trainnet.common.errors import ConfigError
from trainnet.training.job import read_job

LABELS = ["ant", "bee", "bee", "ant"] * 3


def opened(keys="", path="d"):
    Path("net.yaml").write_text(f"data: {{source: images, path: {path}, {keys}}}\nlayers: [linear]")
    return read_job(Path("net.yaml")).dataset


def labels_of(raw_data, ids=slice(None)):
    """Return the labels by shade, which is each picture's place in the list that was written."""
    shades = raw_data.inputs[ids, 0, 0, 0].tolist()
    return dict(zip(shades, raw_data.targets[ids].tolist(), strict=True))


def said(dataset):
    return " ".join(item.message for item in dataset.warnings)


def refusal(keys=""):
    with pytest.raises(ConfigError) as caught:
        opened(keys)
    return " ".join(f"{item.message} {item.help}" for item in caught.value.diagnostics)


def write_table(path, header, rows, separator=","):
    rows = random.Random(0).sample(rows, len(rows))
    lines = [header, *rows] if header else rows
    text = "".join(separator.join(map(str, line)) + "\n" for line in lines)
    Path(path).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("header", "row", "separator"),
    [
        ("file,label", "images/{n:03}.png,{label}", ","),
        ("Species,Image", "{label},{n:03}.PNG", ";"),
        ("id,breed", "{n:03},{label}", "\t"),
        ("", "{n:03}.png,{label}", ","),
        ("path,class,width", "C:\\Users\\me\\images\\{n:03}.png,{label},6", ","),
        (",file,kind", "{other},./images/{n:03}.png,{label}", ","),
        ("file,ant,bee", "{n:03}.png,{is_ant:d},{is_bee:d}", ","),
    ],
)
def test_labels_in_a_table(header, row, separator):
    write_shades(f"d/images/{n:03}.png" for n in range(12))
    rows = [
        row.format(n=n, other=11 - n, label=label, is_ant=label == "ant", is_bee=label == "bee")
        for n, label in enumerate(LABELS)
    ]
    cells = [line.split(",") for line in rows]
    write_table("d/labels.csv", header and header.split(","), cells, separator)
    for path in ("d", "d/labels.csv"):
        assert labels_of(opened(path=path).main) == dict(enumerate(LABELS))


def test_a_competitions_folders_are_no_classes():
    names = [f"d/train/{label}.{n}.png" for n, label in enumerate(LABELS)]
    write_shades([*names, *(f"d/test1/{n}.png" for n in range(3))])
    dataset = opened()
    assert (labels_of(dataset.main), dataset.test) == (dict(enumerate(LABELS)), None)
    assert "from the files' names" in said(dataset)
    assert "3 pictures without a label" in said(dataset)
    for n, name in enumerate(names):  # now the test pictures have the same names as the others
        Path(name).rename(f"d/train/{n}.png")
    assert "no folder for each class" in refusal()
    write_table("d/sampleSubmission.csv", ["id", "label"], [[n, "ant"] for n in range(3)])
    write_table("d/trainLabels.csv", ["id", "label"], list(enumerate(LABELS)))
    write_table("d/test.csv", ["id"], [[n] for n in range(3)])
    dataset = opened()
    assert (labels_of(dataset.main), dataset.test) == (dict(enumerate(LABELS)), None)
    write_table("d/test.csv", ["id", "label"], [[n, "bee"] for n in range(3)])
    assert labels_of(opened().test) == {12: "bee", 13: "bee", 14: "bee"}


def test_a_tables_faults_are_named():
    write_shades(f"d/{n}.png" for n in range(12))
    rows = [
        [f"{n}.png", label, n / 2, "test" if n > 9 else "train"] for n, label in enumerate(LABELS)
    ]
    header = ["file", "kind", "age", "set"]
    write_table("d/list.csv", header, rows)
    assert "which column" in refusal()
    assert labels_of(opened("target: Kind").test) == {10: "bee", 11: "ant"}
    assert labels_of(opened("target: age").main) == {n: n / 2 for n in range(10)}
    write_table("d/list.csv", header, [*rows, ["0.png", "bee", 1, "train"]])
    assert "a file can have one label" in refusal("target: kind")
    rows[0][1] = ""
    write_table("d/list.csv", header, [*rows, ["gone.png", "bee", 1, "train"]])
    assert "`gone.png`, and there is no such picture" in refusal("target: age")
    dataset = opened("target: kind, missing: drop")
    assert list(labels_of(dataset.main)) == list(range(1, 10))
    assert "left out 2 rows" in said(dataset)


def test_a_table_without_labels_says_so():
    write_shades(f"d/{n}.png" for n in range(12))
    write_table("d/list.csv", ["file"], [[f"{n}.png"] for n in range(12)])
    assert "it has no column of labels, only `file`" in refusal()
    write_table(
        "d/list.csv", ["file", "camera", "label"], [[f"{n}.png", n % 2, ""] for n in range(12)]
    )
    assert "nothing stands in `label`" in refusal()


def test_folders_win_over_a_table_but_not_in_silence():
    write_shades(f"d/{('car', 'train', 'van')[n % 3]}/{n}.png" for n in range(12))
    assert opened().facts.classes == ("car", "train", "van")
    write_table("d/labels.csv", ["file", "y"], [[f"{n}.png", n % 3] for n in range(12)])
    assert "other labels" not in said(opened())
    write_table("d/labels.csv", ["file", "y"], [[f"{n}.png", y] for n, y in enumerate(LABELS)])
    assert "labels.csv gives other labels" in said(opened())
    assert labels_of(opened("target: y").main) == dict(enumerate(LABELS))


def test_parts_and_extra_levels(cli):
    folders = ["training_set/training_set"] * 6 + ["Valid"] * 4 + ["test_set/test_set"] * 2
    write_shades(f"d/archive/{folders[n]}/{label}/{n}.png" for n, label in enumerate(LABELS))
    cli("init", "d", "-o", "init.yaml")
    for dataset in (opened(), read_job(Path("init.yaml")).dataset):
        assert dataset.sizes == {"train": 6, "validation": 4, "test": 2}
        assert labels_of(dataset.main, dataset.split.validation) == {
            n: LABELS[n] for n in range(6, 10)
        }
    Path("saved.yaml").write_text(read_job(Path("init.yaml")).config.to_yaml(), encoding="utf-8")
    assert read_job(Path("saved.yaml")).dataset.sizes == dataset.sizes
    asked = opened("split: {validation: 2}")  # as the config of a released run has it
    assert asked.sizes == {"train": 4, "validation": 2, "test": 2}
    assert "is not used" in said(asked)
    Path("d/archive/test_set").rename("d/.hidden")
    assert opened().sizes == {"train": 5, "validation": 1, "test": 4}
    both = opened("own_validation: true, split: {test: 2}")
    assert both.sizes == {"train": 4, "validation": 4, "test": 2}
    assert set(labels_of(both.main, both.split.validation)) == {6, 7, 8, 9}


def test_damaged_pictures_are_named_at_once_or_left_out(cli):
    write_shades(f"d/{label}/{n}.png" for n, label in enumerate(LABELS))
    damaged = {
        "ant/0.png": Path("d/ant/0.png").read_bytes()[:45],
        "bee/1.png": b"",
        "bee/5.png": b"<",
    }
    for name, content in damaged.items():
        Path("d", name).write_bytes(content)
    error = cli("init", "d", status=2).err
    assert all(str(Path(name)) in error for name in damaged)
    assert "missing: drop" in error
    assert "3 pictures" in cli("init", "d", "--set", "data.missing=drop").err
    found = labels_of(read_job(Path("net.yaml")).dataset.main)
    assert found == {n: label for n, label in enumerate(LABELS) if n not in (0, 1, 5)}
