import csv
import json

import pytest
from typer.testing import CliRunner

from evalplan.cli.app import app

NAMES = ["=cmd()", "<script>[red]", "plain\ud800"]


def run(*arguments):
    no_colour = dict.fromkeys(["FORCE_COLOR", "TTY_COMPATIBLE"])
    return CliRunner(env=no_colour).invoke(app, list(map(str, arguments)))


@pytest.fixture(params=["leaderboard", "arena"])
def command(request, tmp_path):
    records = [
        {"model": name, "id": item, "score": int(item < 30 - 9 * place), "cluster": item % 4}
        for place, name in enumerate(NAMES)
        for item in range(40)
    ]
    if request.param == "arena":
        records = [
            {"model_a": a, "model_b": b, "wins_a": 60, "wins_b": 30}
            for a, b in [NAMES[:2], NAMES[1:]]
        ]
    (tmp_path / "in.json").write_text(json.dumps(records))
    return request.param, tmp_path / "in.json"


def test_every_output_has_the_same_figures_and_keeps_names_as_text(command, tmp_path):
    page, pairs, models = (tmp_path / "out" / name for name in ("p.html", "p.csv", "m.csv"))
    done = run(*command, "--json", "--html", page, "--csv", pairs, "--models-csv", models)
    document = json.loads(done.stdout)
    assert [model["model"] for model in document["models"]] == NAMES
    for path, records in [(pairs, document["adjacent"]), (models, document["models"])]:
        rows = list(csv.DictReader(path.read_text().splitlines()))
        limits = [[float(row["interval_low"]), float(row["interval_high"])] for row in rows]
        assert limits == [record["interval"] for record in records]
        assert next(iter(rows[0].values())) == "'=cmd()"
    html = page.read_text()
    assert ("<script" in html, "&lt;script&gt;[red]" in html) == (False, True)
    assert html.count('class="range"') == 6
    text = run(*command).stdout
    assert "<script>[red]" in text
    assert text.splitlines()[-1] == document["summary"]


def test_the_input_is_never_overwritten(command):
    before = command[1].read_bytes()
    assert run(*command, "--csv", command[1]).exit_code == 2
    assert command[1].read_bytes() == before
