"""The templates' pictures and video, in the one folder that Load Image reads."""

import logging
import shutil
from pathlib import Path

import folder_paths

# The host would mount a folder named "examples" in the place of the templates.
SAMPLES = Path(__file__).parents[2] / "samples"


def offer_samples() -> None:
    """A file that already has the name is the user's, and stays."""
    for sample in (*SAMPLES.glob("*.png"), *SAMPLES.glob("*.mp4")):
        copy = Path(folder_paths.get_input_directory(), f"diffbody_{sample.name}")
        try:
            if not copy.exists():
                shutil.copyfile(sample, copy)
        except OSError as error:  # the nodes must load where the folder is read-only
            logging.warning("DiffBody: the templates will ask for a picture: %s", error)
