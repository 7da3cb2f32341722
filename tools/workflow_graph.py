"""A workflow described in Python, written out in the host's API form and its UI form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from comfy_host import Prompt

WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
MUTED = 2  # a node's mode
# The frontend's measures, in its canvas units.
WIDTH, TITLE, SLOT, WIDGET, GAP = 320, 30, 20, 24, 24
UNFOLDED_ROW = 30  # of a Vue node
EXTRA_HEIGHT = {
    "LoadImage": 300,
    "LoadVideo": 340,
    "SaveVideo": 460,
    "SaveGLB": 460,
    "SaveImage": 400,
    "PreviewImage": 260,
    "MaskPreview": 260,
    "CLIPTextEncode": 60,
    "StringConcatenate": 80,
    "TextEncodeQwenImageEditPlus": 120,
    "DiffBodyMeasure": 280,
    "DiffBodySizeChart": 200,
}
# Vue nodes are taller than the classic ones, and a run may add a notice or a picture to ours.
USUAL_ROOM_BELOW = 12
ROOM_BELOW = {
    "DiffBodyFitSMPLX": 520,
    "DiffBodyProjectTexture": 30,
    "DiffBodyEditPoseShape": 104,
    "DiffBodySizeChart": 104,
    "DiffBodyAnimate": 104,
    "DiffBodyDreamBoothTrain": 70,
    "DiffBodyPrompt": 120,
    "DiffBodyIterativeMaskedRefine": 80,
    "DiffBodyFaceCropRefine": 80,
}
WIDE = {"SaveImage": 420, "SaveVideo": 420, "SaveGLB": 420, "DiffBodyMeasure": 420}
COLOURS = ("#3f789e", "#8a8", "#b58b2a", "#a1309b", "#88a")


@dataclass(frozen=True)
class Download:
    """A model file for a loader's widget. The host offers to download it."""

    directory: str
    url: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True, eq=False)
class Node:
    id: int
    type: str
    title: str | None
    inputs: dict[str, Any]

    def __getitem__(self, slot: int) -> tuple[Node, int]:
        return self, slot


@dataclass
class Workflow:
    note: str
    nodes: list[Node] = field(default_factory=list)
    groups: dict[str, list[list[Node]]] = field(default_factory=dict)
    """Each group's columns. Groups stand from left to right."""
    muted: set[Node] = field(default_factory=set)
    """These wait for a file of the user's own. The host leaves them out of a run."""

    def add(self, kind: str, title: str | None = None, at: int = 0, /, **inputs: Any) -> Node:
        """A node. `at` is its id, if it has one of the two fixed ones."""
        number = at or max([2, *(node.id for node in self.nodes)]) + 1
        self.nodes.append(Node(number, kind, title, inputs))
        return self.nodes[-1]

    @property
    def downloads(self) -> int:
        values = (value for node in self.nodes for value in node.inputs.values())
        return sum(isinstance(value, Download) for value in values)

    def api_form(self, schemas: dict[str, Any]) -> Prompt:
        def value(given: Any) -> Any:
            return [str(given[0].id), given[1]] if isinstance(given, tuple) else given

        return {
            str(node.id): {
                "class_type": node.type,
                "inputs": {
                    name: value(given)
                    for name, given in (_values(node, schemas) | _links(node)).items()
                    if not (isinstance(given, tuple) and given[0] in self.muted)
                },
            }
            for node in sorted(self.nodes, key=lambda node: node.id)
            if node not in self.muted
        }

    def ui_form(self, schemas: dict[str, Any]) -> dict[str, Any]:
        drawn = {node: _drawn(node, schemas) for node in self.nodes}
        for node in self.muted:
            drawn[node]["mode"] = MUTED
        links: list[list[Any]] = []
        for node, entry in drawn.items():
            for index, socket in enumerate(entry["inputs"]):
                if link := _links(node).get(socket["name"]):
                    source, slot = link
                    output = drawn[source]["outputs"][slot]
                    socket["link"] = len(links) + 1
                    output["links"].append(socket["link"])
                    links.append([socket["link"], source.id, slot, node.id, index, output["type"]])
        note = Node(max(node.id for node in drawn) + 1, "MarkdownNote", "How to use", {})
        drawn[note] = _frame(note, 320) | {"widgets_values": [self.note]}
        groups = self._lay_out(drawn, schemas, note)
        return {
            "last_node_id": note.id,
            "last_link_id": len(links),
            "nodes": [entry | {"order": order} for order, entry in enumerate(drawn.values())],
            "links": links,
            "groups": groups,
            "config": {},
            # web/nodes/opening.js reads the mark.
            "extra": {"diffbody_template": True},
            "version": 0.4,
        }

    def _lay_out(
        self, drawn: dict[Node, dict[str, Any]], schemas: dict[str, Any], note: Node
    ) -> list[dict[str, Any]]:
        """The note stands under the first column. Each node has room to unfold."""
        groups: list[dict[str, Any]] = []
        x = 0
        for number, (title, columns) in enumerate(self.groups.items()):
            left, bottom = x, 0
            for nodes in columns:
                column = nodes if x else [*nodes, note]
                x, y = x + GAP, 0
                width = max(drawn[node]["size"][0] for node in column)
                for node in column:
                    drawn[node]["pos"], drawn[node]["size"][0] = [x, y], width
                    y += drawn[node]["size"][1] + GAP
                    bottom = max(bottom, y + USUAL_ROOM_BELOW)
                    y += ROOM_BELOW.get(node.type, USUAL_ROOM_BELOW) + TITLE
                    y += UNFOLDED_ROW * _folded_rows(schemas.get(node.type))
                x += width
            top, x = -TITLE - 2 * GAP, x + GAP
            groups.append(
                {
                    "id": number + 1,
                    "title": title,
                    "bounding": [left, top, x - left, bottom - top],
                    "color": COLOURS[number % len(COLOURS)],
                    "font_size": 24,
                }
            )
            x += GAP
        return groups


def declared_inputs(schema: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """A node's inputs from /object_info, in the frontend's order, as (type, settings)."""
    result: dict[str, tuple[str, dict[str, Any]]] = {}
    for need in ("required", "optional"):
        for name in schema["input_order"].get(need, []):
            kind, *rest = schema["input"][need][name]
            settings = rest[0] if rest else {}
            if isinstance(kind, list):
                kind, settings = "COMBO", settings | {"options": kind}
            if kind == "COMFY_DYNAMICCOMBO_V3":  # we keep to choices that add no widgets
                kind, settings = "COMBO", {"options": [one["key"] for one in settings["options"]]}
            result[name] = kind, settings | {"optional": need == "optional"}
    return result


def is_widget(kind: str, settings: dict[str, Any]) -> bool:
    return kind in WIDGET_TYPES and not settings.get("forceInput")


def _links(node: Node) -> dict[str, tuple[Node, int]]:
    return {name: given for name, given in node.inputs.items() if isinstance(given, tuple)}


def _values(node: Node, schemas: dict[str, Any]) -> dict[str, Any]:
    """Each widget's value, defaults included."""
    declared = declared_inputs(schemas[node.type])
    if unknown := node.inputs.keys() - declared.keys():
        raise ValueError(f"{node.type} has no input {unknown}")
    values = {}
    for name, (kind, settings) in declared.items():
        if is_widget(kind, settings):
            given = node.inputs.get(name)
            if given is None or isinstance(given, tuple):
                given = settings.get("default", (settings.get("options") or [""])[0])
            values[name] = given.name if isinstance(given, Download) else given
    return values


def _frame(node: Node, height: int) -> dict[str, Any]:
    return {
        "id": node.id,
        "type": node.type,
        **({"title": node.title} if node.title else {}),
        "size": [WIDE.get(node.type, WIDTH), height],
        "flags": {},
        "mode": 0,
        "inputs": [],
        "outputs": [],
        "properties": {},
    }


def _drawn(node: Node, schemas: dict[str, Any]) -> dict[str, Any]:
    schema, values = schemas[node.type], _values(node, schemas)
    sockets, widgets, linked_widgets = [], [], []
    for name, (kind, settings) in declared_inputs(schema).items():
        socket = {"name": name, "type": kind, "link": None}
        if name not in values:
            sockets.append(socket | ({"shape": 7} if settings["optional"] else {}))
            continue
        widgets.append(values[name])
        if settings.get("control_after_generate"):
            widgets.append("fixed")
        if settings.get("image_upload") or settings.get("video_upload"):
            widgets.append("image")
        if name in _links(node):
            linked_widgets.append(socket | {"widget": {"name": name}})
    rows = len(widgets) + _rows_added_by_our_scripts(node, schema)
    outputs = [
        {"name": name, "type": kind, "links": []}
        for name, kind in zip(schema["output_name"], schema["output"], strict=True)
    ]
    height = SLOT * max(len(sockets), len(outputs)) + WIDGET * rows + 14
    models = [
        {"name": given.name, "url": given.url, "directory": given.directory}
        for given in node.inputs.values()
        if isinstance(given, Download)
    ]
    return _frame(node, height + EXTRA_HEIGHT.get(node.type, 0)) | {
        "inputs": sockets + linked_widgets,
        "outputs": outputs,
        "properties": {"Node name for S&R": node.type} | ({"models": models} if models else {}),
        "widgets_values": widgets,
    }


def _rows_added_by_our_scripts(node: Node, schema: dict[str, Any]) -> int:
    """web/ folds the advanced widgets behind one button, and adds the pose editor's."""
    folded = _folded_rows(schema) if schema["category"] == "DiffBody" else 0
    return bool(folded) - folded + (node.type == "DiffBodyEditPoseShape")


def _folded_rows(schema: dict[str, Any] | None) -> int:
    """Vue nodes fold the host's advanced widgets too."""
    if schema is None:
        return 0
    return sum(bool(settings.get("advanced")) for _, settings in declared_inputs(schema).values())
