"""The map of items: out of the nodes and the command, and back in."""

import re

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from comfy_host import EXAMPLE, ROOT, PromptError
from diffbody_ops.cli import main
from diffbody_ops.perception.items import PALETTE, Item, painted, read_painted
from diffbody_ops.perception.keypoints import Point
from prompts import node, tensor_in, tensor_out, tensors


def item_prompt(**chosen):
    return {
        "photo": node("LoadImage", image="diffbody_standing.png"),
        "fit": node("DiffBodyFitSMPLX", image=["photo", 0]),
        "texture": node("DiffBodyProjectTexture", body=["fit", 0]),
        "items": node("DiffBodyItemMask", avatar=["texture", 0], **chosen),
        "mask": tensor_out(["items", 0]),
        "map": tensor_out(["items", 1]),
    }


def test_the_node_masks_the_chosen_items_and_project_texture_takes_a_repainted_map(host, avatar):
    knee, nose = (
        tuple(avatar.body.keypoints.points[point, :2].int().tolist()[::-1])
        for point in (Point.LEFT_KNEE, Point.NOSE)
    )
    run = host.run(item_prompt())
    mask, items = tensors(run, "mask")[0][0], read_painted(tensors(run, "map")[0][0])
    assert (items[knee], items[nose], items[0, 0]) == (Item.TROUSERS, Item.SKIN, Item.BACKGROUND)
    assert (mask[knee], mask[nose], mask[0, 0]) == (1, 0, 0)

    prompt = item_prompt(top=False, coat=False, skirt=False)
    prompt["texture"]["inputs"]["items"] = ["painted", 0]
    repainted = painted(items.masked_fill(items == Item.TROUSERS, Item.SKIRT))[None]
    run = host.run(prompt | {"painted": tensor_in(host, repainted)})
    assert read_painted(tensors(run, "map")[0][0])[knee] == Item.SKIRT
    assert tensors(run, "mask")[0][0][knee] == 0
    with pytest.raises(PromptError, match="The item map is 272 x 399"):
        host.run(prompt | {"painted": tensor_in(host, repainted[:, 1:])})


def test_the_command_writes_an_indexed_map_and_reads_a_jpeg_of_it(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIFFBODY_MODELS", str(models.folder))
    assert main(["edit", str(EXAMPLE), "-o", "a.png", "--items", "--shading", "0"]) == 0
    assert np.array_equal(Image.open("a.png"), Image.open(EXAMPLE))
    file = Image.open("a.items.png")
    assert (file.mode, file.size) == ("P", Image.open(EXAMPLE).size)
    before = np.array(file)
    trousers = before == Item.TROUSERS
    colours = np.array(file.convert("RGB"))
    colours[trousers] = PALETTE[Item.SKIRT]
    Image.fromarray(colours).save("mine.jpg", quality=90)
    assert main(["edit", str(EXAMPLE), "-o", "b.png", "--items", "--items-from", "mine.jpg"]) == 0
    after = np.array(Image.open("b.items.png"))
    assert trousers.sum() > 2000 and (after[trousers] == Item.SKIRT).mean() > 0.9
    assert (after == before)[~trousers].mean() > 0.98


def test_the_documented_palette_is_read_as_the_documented_values():
    rows = re.findall(r"(\d+) \| (\w+) \| `(#\w+)`", (ROOT / "docs/items.md").read_text("utf-8"))
    assert {name for _, name, _ in rows} == {item.name.lower() for item in Item}
    colours = torch.tensor([[ImageColor.getrgb(colour) for *_, colour in rows]]) / 255
    assert read_painted(colours)[0].tolist() == [int(value) for value, *_ in rows]
