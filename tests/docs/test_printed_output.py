"""The output that the docs show is what the commands print."""

import re
import shlex
from pathlib import Path

from tests.support.pages import check_page, examples, read_page


def test_the_page_on_kernels_shows_the_real_shapes_and_plan(cli, request):
    """`--update-snapshots` rewrites the page's output. Its prose must then be checked by hand."""
    page = "yaml-to-kernels.md"
    Path("small.yaml").write_text(examples(page, "yaml")[0], encoding="utf-8")

    def with_real_output(match):
        command = match[1]
        return f"```console\n$ {command}\n{cli(*shlex.split(command)[1:]).out}```"

    expected = re.sub(
        r"```console\n\$ (.*?)\n.*?```", with_real_output, read_page(page), flags=re.S
    )
    check_page(page, expected, request)
    plan = cli("time", "small.yaml", "--plan", "--json").json["plan"]
    explained = re.findall(r"^\| `([A-Z]\w+)` \|", expected, re.M)
    assert explained == [op["op"] for op in plan]


def without_measurements(output):
    """Return the words of each line, less what depends on the machine or on the kernel cache."""
    lines = [line for line in output.splitlines() if not line.startswith(("device", "compiling"))]
    return [re.sub(r"\d[\d,.]*(e-\d+)?", "0", line).split() for line in lines]


def test_the_first_run_prints_the_lines_that_its_page_explains(cli):
    page = "first-run.md"
    Path("net.yaml").write_text(examples(page, "yaml")[0], encoding="utf-8")
    outcome = cli(*shlex.split(examples(page, "sh")[0])[1:])
    printed = (outcome.err + outcome.out).replace("\\", "/")
    assert without_measurements(printed) == without_measurements(examples(page, "text")[0])
