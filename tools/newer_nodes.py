"""Nodes that the pinned ComfyUI lacks, in the form of its /object_info.

They follow comfy_extras/nodes_sam3d_body.py of ComfyUI, and its template `utility_sam3d_body`.
"""

from __future__ import annotations

from typing import Any


def _schema(required: dict[str, Any], optional: dict[str, Any], output: str, kind: str) -> Any:
    inputs = {"required": required, "optional": optional}
    order = {need: list(names) for need, names in inputs.items()}
    outputs = {"output_name": [output], "output": [kind]}
    return {"input": inputs, "input_order": order, "category": "image/detection", **outputs}


NEWER_NODES = {
    "SAM3DBody_Loader": _schema({"model_file": [[]]}, {}, "sam3d_body_model", "SAM3D_BODY_MODEL"),
    "SAM3DBody_Predict": _schema(
        {
            "sam3d_body_model": ["SAM3D_BODY_MODEL"],
            "image": ["IMAGE"],
            "run_hand_refinement": ["BOOLEAN", {"default": True}],
            "fov": ["FLOAT", {"default": 0.0, "advanced": True}],
            "batch_size": ["INT", {"default": 64, "advanced": True}],
        },
        {"track_data": ["SAM3_TRACK_DATA"], "bboxes": ["BOUNDING_BOX"]},
        "mhr_pose_data",
        "MHR_POSE_DATA",
    ),
}
