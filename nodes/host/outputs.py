"""Files in the host's output folder."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import folder_paths


def saved_output(data: bytes, prefix: str, suffix: str, size: Sequence[int]) -> dict[str, str]:
    """Names the file as Save Image does, and replaces none. Gives its entry for a node's `ui`."""
    folder, stem, first, subfolder, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), *size
    )
    paths = (Path(folder, f"{stem}_{number:05}_.{suffix}") for number in count(first))
    path = next(path for path in paths if not path.exists())
    with path.open("xb") as file:
        file.write(data)
    return {"filename": path.name, "subfolder": subfolder, "type": "output"}
