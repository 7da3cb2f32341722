"""However a shop saves its chart, it gives the clean file's sizes, or an error that names why."""

import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.text import decoded
from diffbody_ops.sizes.chart import Size, read_chart

# 34, 27 and 37 inches, and 38, 31.5 and 41.
CLEAN = [
    Size("S", {"chest_cm": 86.36, "waist_cm": 68.58, "hips_cm": 93.98}),
    Size("L", {"chest_cm": 96.52, "waist_cm": 80.01, "hips_cm": 104.14}),
]
S, L = "86.36,68.58,93.98", "96.52,80.01,104.14"
SAVED = {
    "clean": f"size,chest,waist,hips\nS,{S}\nL,{L}\n",
    "case and spaces": f' SIZE , "BUST" , Waist ,HIP\r\nS, {S}\r\n L ,{L}',
    "title and empty rows": f"Our sizes: chest, waist, hips\n,,,\n\nSize,Bust/Chest,Waist,Hips\n\n"
    f"S,{S}\n,,,\nL,{L}\n\nMeasure over underwear.",
    "empty first column": f",Size,Chest,Waist,Hips,\r,S,{S},\r,L,{L},",
    "semicolons": "sep=;\n;Chest;Waist;Hips\nS;86,36;68,58;93,98\nL;96,52;80,01;104,14",
    "quoted decimal commas": 'Size,Chest,Waist,Hips\nS,"86,36","68,58","93,98"\n' + f"L,{L}",
    "pasted": "Size\tChest (in)\tWaist in inches\tHips, in\nS\t34\t27\t37\nL\t38\t31,5\t41",
    "inches unstated": "Size,Chest,Waist,Hips\nS,34,27,37\nL,38,31.5,41",
    "inch marks": 'Size,Chest,Waist,Hips\nS,34",27 in,37\u201d\nL,38",31½",41in.',
    "ranges": "Size,Chest,Waist,Hips\nS,33-35,26 \u2013 28,36 to 38\nL,37-39,31 1/2,40in-42in",
    "both units in a cell": "Size,Chest,Waist,Hips\nS,86.36 cm / 34 in,27 in (69 cm),37\n"
    "L,96.52cm/38in,31.5,41",
    "both units in columns": "Size,Chest (in),Chest (cm),Waist,Hips\n" + f"S,33,{S}\nL,39,{L}",
    "ends in columns": "Size,Chest min,Chest max,Waist,Hips\nS,33,35,27,37\nL,37,39,31.5,41",
    "a row of units": "Size,Chest,Waist,Hips\n,mm,in,cm\nS,863.6,27,93.98\nL,965.2,31.5,104.14",
    "other columns": f"UK,Size,Chest,Waist,Hips,Chest width\n8,S,{S},45\n14,L,{L},50",
    "across": "Women (inches),,\nSize,S,L\nUK,8,14\nBust,34,38\n\nWaist,27,31.5\nHips,37,41",
    "across, with units": "Sizes\n;;S;L\nBust;in;34;38\nWaist;cm;68,58;80,01\nHips;in;37;41",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_way_of_saving_gives_the_clean_sizes(way, encoding):
    assert read_chart(decoded(SAVED[way].encode(encoding), "")).sizes == CLEAN


def test_what_is_assumed_or_left_out_is_said():
    assert read_chart(SAVED["clean"]).notes == read_chart(SAVED["pasted"]).notes == []
    assert "inches" in read_chart(SAVED["inches unstated"]).notes[0]
    assert '"UK", "Chest width"' in read_chart(SAVED["other columns"]).notes[0]
    assert '"XL"' in read_chart(SAVED["clean"] + "XL,,,").notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "Size,Waist,Height,Inseam,Weight\nM,76.2,170.18,76.2,68.04",
        "Size;Waist;Height;Inside leg;Weight (kg);Hips\nM;76,2;1,7018;30;68,04;n/a",
        "Size,Waist,Height,Inseam,Weight,Hips\nM,30,5'6\"-5'8\",30,145-155,-",
        "Size,Waist,Height,Inseam,Weight\nM,76.2,5 ft 7 in,30 in,150 lbs",
    ],
)
def test_height_inseam_and_weight_are_read_in_their_own_units(text):
    wanted = {"waist_cm": 76.2, "height_cm": 170.18, "leg_length_cm": 76.2, "weight_kg": 68.04}
    assert read_chart(text).sizes == [Size("M", wanted)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "headed chest"),
        ("Size,Chest,Waist", "headed chest"),
        ("Größe;Brust\nM;90", "in English"),
        ("Chest,Waist\n90,70", "does not name its sizes"),
        ("Chest,90,94\nWaist,70,74", "does not name its sizes"),
        ("Size,Chest\nS,86\n,90", "has no name"),
        ("Size,Chest,Waist\nS,8b,70\nM,90,74", 'Size "S" has "8b" for "Chest"'),
        ("Size,Chest,Waist\nS,86,5,70,5", "decimal commas"),
        ("Size,Chest\nS,86\nS,90", '"S" 2 times'),
        ("Size,Chest,Bust\nS,86,90", 'both "Chest" and "Bust"'),
        ("Size,Chest (cm)\nS,45", "flat garment"),
        ("Size,Chest\nS,86\nM,900\nL,94", 'Size "M" has 900 cm'),
        ("Size,Height\nS,160", "no chest, waist or hips"),
        pytest.param("Size,Chest\n" + "S,86\n" * 300_000, "over the limit", id="huge"),
    ],
)
def test_a_chart_that_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(DiffBodyError, match=cause):
        read_chart(text)


def test_a_name_stays_text_and_its_label_stays_in_one_file_name():
    names = ["08", "1.50", "XS/S", "../up", "<b>L</b>", "%width%", "Größe 特大"]
    chart = read_chart("Size,Chest\n" + "".join(f"{name},90\n" for name in names))
    assert [size.name for size in chart.sizes] == names
    labels = ["08", "1.50", "XS-S", "..-up", "-b-L--b-", "-width-", "Größe 特大"]
    assert [size.label for size in chart.sizes] == labels


@given(
    st.dictionaries(
        st.text("SMLX0248/ü-", min_size=1, max_size=4),
        st.lists(st.integers(140, 260).map(lambda half: half / 2), min_size=3, max_size=3),
        min_size=1,
        max_size=6,
    ),
    st.integers(1, 3),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.sampled_from([1, 2.54]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_chart_survives_a_spreadsheet(sizes, count, delimiter, across, unit_cm, encoding):
    def cell(cm):
        text = f"{(cm - 2) / unit_cm:.4f}\u2013{(cm + 2) / unit_cm:.4f}"
        return text if delimiter == "\t" else text.replace(".", ",")

    rows = [["Size", "Chest", "Waist", "Hips"][: count + 1]]
    rows += [[name, *map(cell, girths[:count])] for name, girths in sizes.items()]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(zip(*rows, strict=True) if across else rows)
    read = read_chart(decoded(file.getvalue().encode(encoding), "")).sizes
    assert {size.name: list(size.targets.values()) for size in read} == {
        name: girths[:count] for name, girths in sizes.items()
    }


CELLS = ["", "Size", "Chest", "Waist", "cm", "S", "M", "90", "34", "86-90", '"', "-", "5 kg", "0"]


@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4).map(",".join), max_size=4))
def test_a_jumble_of_cells_gives_adult_sizes_or_a_refusal(lines):
    with suppress(DiffBodyError):
        sizes = read_chart("\n".join(["Size,Chest", *lines])).sizes
        assert sizes and all(value >= 30 for size in sizes for value in size.targets.values())
