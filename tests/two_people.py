"""A picture of two people, of whom the one on the right is the smaller."""

import numpy as np
from PIL import Image, ImageOps

from comfy_host import EXAMPLE

HALF, HEIGHT = 190, 400
SMALLER = (0.775, 0.42)  # his chest, in shares of the picture


def doubled(picture):
    one = picture.crop((30, 0, 30 + HALF, HEIGHT))
    both = Image.new(picture.mode, (2 * HALF, HEIGHT))
    both.paste(one)
    both.paste(picture.crop((0, 0, 60, HEIGHT)).resize((HALF, HEIGHT)), (HALF, 0))
    both.paste(ImageOps.mirror(one).resize((171, 360)), (HALF + 10, 30))
    return both


def two_people():
    return doubled(Image.open(EXAMPLE).convert("RGB"))


def only_the_smaller_changed(result):
    changed = np.abs(np.array(result)[..., :3].astype(int) - two_people()).max(-1) > 1
    return changed[:, HALF:].mean() > 0.1 and not changed[:, :HALF].any()
