"""The Clothing Co-Parsing set (Yang, Luo and Lin, CVPR 2014), in its own folder layout."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.io import loadmat
from torch import Tensor

from diffbody_ops.perception.items import Item

TAGS = {
    Item.SKIN: "skin",
    Item.HAIR: "hair",
    Item.HAT: "hat",
    Item.TOP: "blouse bodysuit bra hoodie intimate jumper shirt sweater sweatshirt swimwear "
    "t-shirt tie top vest",
    Item.COAT: "blazer cape cardigan coat jacket suit",
    Item.DRESS: "dress romper",
    Item.SKIRT: "skirt",
    Item.TROUSERS: "jeans leggings panties pants shorts socks stockings tights",
    Item.SHOES: "boots clogs flats heels loafers pumps sandals shoes sneakers wedges",
    Item.CARRIED: "bag purse wallet",
    Item.ACCESSORY: "accessories belt bracelet earrings glasses gloves necklace ring scarf "
    "sunglasses watch",
}
SAME_PHOTO_LEVELS = 8  # thumbnails that differ by less on average show one photo


def test_photos(folder: Path) -> list[Path]:
    return sorted(folder.glob("photos/*5.jpg"))


def training_photos(folder: Path) -> list[Path]:
    """All but the test photos, and the copies of them that the set holds under other numbers."""

    def thumbnail(path: Path) -> np.ndarray:
        return np.array(Image.open(path).convert("L").resize((16, 24)), np.float32)

    held_out = np.stack([thumbnail(path) for path in test_photos(folder)])
    return [
        path
        for path in sorted(folder.glob("photos/*.jpg"))
        if np.abs(held_out - thumbnail(path)).mean((1, 2)).min() > SAME_PHOTO_LEVELS
    ]


def read_photo(path: Path) -> Tensor:
    return torch.from_numpy(np.array(Image.open(path).convert("RGB"))) / 255


def read_items(photo: Path) -> Tensor:
    """The (H, W) uint8 item map of a photo."""
    root = photo.parents[1]
    item_of = {tag: item for item, tags in TAGS.items() for tag in tags.split()}
    names = [str(name[0]) for name in loadmat(root / "label_list.mat")["label_list"][0]]
    tags = loadmat(root / "annotations" / "pixel-level" / f"{photo.stem}.mat")["groundtruth"]
    values = np.array([item_of.get(name, 0) for name in names], np.uint8)
    return torch.from_numpy(values[tags]).contiguous()
