"""Saved workflows depend on ids, orders and defaults. Optional inputs and outputs may join, last.

To record such an addition, run these tests once with UPDATE_SNAPSHOT=1.
"""

import copy
import json
import os
from pathlib import Path

import pytest

from workflow_graph import declared_inputs, is_widget

SNAPSHOT = Path(__file__).with_name("interface.json")
# Its choices are the files in a folder.
OPEN_CHOICES = {"identity"}


@pytest.fixture(scope="module")
def ours(schemas):
    return {k: v for k, v in schemas.items() if v["python_module"] == "custom_nodes.DiffBody"}


def interface(schema):
    inputs = [
        {"name": name, "type": kind, "widget": is_widget(kind, settings)}
        | {
            key: settings[key]
            for key in ("optional", "default", "min", "max", "options", "control_after_generate")
            if key in settings and not (key == "options" and name in OPEN_CHOICES)
        }
        for name, (kind, settings) in declared_inputs(schema).items()
    ]
    outputs = zip(schema["output_name"], schema["output"], schema["output_is_list"], strict=True)
    return {"inputs": inputs, "outputs": [list(output) for output in outputs]}


def breaks(old, new):
    """Whether a node's new interface could break a workflow saved with the old one."""
    kept, added = new["inputs"][: len(old["inputs"])], new["inputs"][len(old["inputs"]) :]
    return (
        kept != old["inputs"]
        or new["outputs"][: len(old["outputs"])] != old["outputs"]
        or not all(each["optional"] for each in added)
    )


def test_the_nodes_match_their_snapshot(ours):
    now = {name: interface(schema) for name, schema in ours.items()}
    if os.environ.get("UPDATE_SNAPSHOT"):
        SNAPSHOT.write_text(json.dumps(now, indent=1, sort_keys=True) + "\n")
    recorded = json.loads(SNAPSHOT.read_text())
    assert now.keys() == recorded.keys()
    for name, old in recorded.items():
        assert not breaks(old, now[name]), f"{name}: {old} became {now[name]}"


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        (lambda node: node["inputs"].append({"name": "new", "optional": True}), False),
        (lambda node: node["inputs"].append({"name": "new", "optional": False}), True),
        (lambda node: node["inputs"].insert(5, {"name": "new", "optional": True}), True),
        (lambda node: node["inputs"].pop(), True),
        (lambda node: node["inputs"][-2].update(default="other"), True),
        (lambda node: node["outputs"].reverse(), True),
        (lambda node: node["outputs"].append(["new", "MASK", False]), False),
    ],
)
def test_the_snapshot_admits_only_optional_inputs_at_the_end(ours, change, broken):
    old = interface(ours["DiffBodyFitSMPLX"])
    new = copy.deepcopy(old)
    change(new)
    assert breaks(old, new) == broken


def test_every_node_socket_and_widget_explains_itself(ours):
    for name, schema in ours.items():
        assert schema["category"] == "DiffBody", name
        assert schema["description"] and schema["search_aliases"], name
        assert all(schema["output_tooltips"]), name
        assert all(settings.get("tooltip") for _, settings in declared_inputs(schema).values()), (
            name
        )
