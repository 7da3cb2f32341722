"""A shop's job, from its chart to its proof sheet, in the command and in the template."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from demo import RESULT, load_workflow
from diffbody_ops.cli import main
from prompts import node, tensor_in

pytestmark = pytest.mark.usefixtures("studio")

CHART = "Größen\nSIZE;Chest;Waist;Hips\nS/M;90-94;78,5;92\n;;;\n08;104;92;102\n<b>&#x;124;118;120\n"
GIRTHS = {"S-M": [92, 78.5, 92], "08": [104, 92, 102], "-b-&#x": [124, 118, 120]}


def edit(words):
    return main(["edit", *words.split()])


def test_each_size_is_named_and_met_and_the_template_gives_the_same_pictures(host):
    Path("chart.csv").write_text(CHART, "cp1252")
    assert edit("a.png -o out --size-chart chart.csv --report") == 0
    after = {size: json.loads(Path(f"out/a__{size}.json").read_text())["after"] for size in GIRTHS}
    for size, girths in GIRTHS.items():
        made = [after[size][name] for name in ("chest_cm", "waist_cm", "hips_cm")]
        assert made == pytest.approx(girths, abs=0.05)
    assert np.diff([each["weight_kg"] for each in after.values()]).min() > 10

    prompt = load_workflow("size_chart")
    key = {entry["class_type"]: key for key, entry in prompt.items()}
    prompt[key["DiffBodySizeChart"]]["inputs"]["chart"] = CHART
    run = host.run(prompt)
    headings = [text.splitlines()[0] for text in run.outputs[key["DiffBodyMeasure"]]["text"]]
    assert headings == ["S/M", "08", "<b>&#x"]
    for size, file in zip(GIRTHS, run.files(RESULT), strict=True):
        assert file.name.startswith(f"DiffBody_{size}_")
        ours = np.array(Image.open(f"out/a__{size}.png"), int)
        assert np.abs(ours - Image.open(file)).max() <= 1  # Save Image rounds down


@pytest.mark.parametrize(
    ("chart", "words", "message"),
    [
        (b"Size,Chest\nS,90", "--add-kg 5", "chart sets the weight"),
        (b"Size,Chest\nS/M,90\nS-M,94", "", "both be written"),
        (b"Size,Chest\nS,9O\nM,94", "", 'c.csv: Size "S" has "9O"'),
        (b"PK\3\4\0\0\x81", "", "not plain text"),
    ],
)
def test_a_wrong_chart_is_refused_before_any_work(capsys, chart, words, message):
    Path("c.csv").write_bytes(chart)
    assert edit(f"a.png -o out --size-chart c.csv {words}") == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_the_sheet_replaces_no_file_unasked(capsys):
    Path("b.html").write_text("mine")
    assert edit("a.png -o b.png --sheet") == 2
    assert edit("a.png -o b.png --sheet --skip-existing") == 0
    assert Path("b.html").read_text() == "mine" and "Delete it" in capsys.readouterr().err
    Path("b.html").unlink()
    assert edit("a.png -o b.png --sheet --skip-existing") == 0
    assert "From an earlier run" in Path("b.html").read_text("utf-8")


def test_on_the_node_a_frame_with_nobody_keeps_its_place_in_each_size(host, photo):
    prompt = {
        "photos": tensor_in(host, torch.stack([torch.zeros_like(photo), photo])),
        "fit": node("DiffBodyFitSMPLX", image=["photos", 0]),
        "texture": node("DiffBodyProjectTexture", body=["fit", 0]),
        "sizes": node("DiffBodySizeChart", avatar=["texture", 0], chart="\tM\tL\nWaist\t34\t38"),
        "measure": node("DiffBodyMeasure", avatar=["sizes", 0], heading=["sizes", 2]),
    }
    run = host.run(prompt)
    texts = run.outputs["measure"]["text"]
    assert texts[:2] == ["M\nNobody to measure.", "L\nNobody to measure."]
    assert "86.4 cm" in texts[2] and "96.5 cm" in texts[3] and "inches" in run.text("sizes")
