"""Avatar -> what the person wears and carries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from comfy_api.latest import io

from ..diffbody_ops.perception.items import GARMENTS, Item, painted
from .host.progress import notice_all
from .items import Group, Nobody, members
from .sockets import CATEGORY, AvatarSocket

if TYPE_CHECKING:
    from ..diffbody_ops.texture.avatar import Avatar

_CHOICES = {
    Item.SKIN: "Bare skin, with the face.",
    Item.HAIR: "Hair.",
    Item.HAT: "A hat or a cap.",
    Item.TOP: "A shirt, a blouse or a jumper.",
    Item.COAT: "A coat or a jacket.",
    Item.DRESS: "A dress.",
    Item.SKIRT: "A skirt.",
    Item.TROUSERS: "Trousers, shorts or leggings.",
    Item.SHOES: "Shoes and boots.",
    Item.CARRIED: "Bags and held things.",
    Item.ACCESSORY: "Belts, scarves, glasses and jewellery.",
}


class ItemMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyItemMask",
            display_name="Item Mask (DiffBody)",
            category=CATEGORY,
            description="The mask of chosen garments, skin, hair or bags in the photo.",
            search_aliases=["clothes mask", "garment segmentation", "human parsing", "hair mask"],
            inputs=[
                AvatarSocket.Input("avatar", tooltip="From Project Texture."),
                *(
                    io.Boolean.Input(
                        item.name.lower(), default=item in GARMENTS, tooltip=text, optional=True
                    )
                    for item, text in _CHOICES.items()
                ),
            ],
            outputs=[
                io.Mask.Output("mask", tooltip="White on the chosen items, before any edit."),
                io.Image.Output(
                    "items",
                    tooltip="Each item in its own colour. Project Texture takes a repainted copy.",
                ),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Group | Nobody, **chosen: bool) -> io.NodeOutput:
        from ..diffbody_ops.item_map import group_item_map, item_mask

        if isinstance(avatar, Nobody):
            return io.NodeOutput(avatar.empty_mask(), torch.zeros_like(avatar.frame.image[None]))
        wanted = [item for item in _CHOICES if chosen.get(item.name.lower(), item in GARMENTS)]
        textures = [one.texture for one in members(avatar)]
        mask = item_mask(textures[-1], wanted)
        for texture in textures[-2::-1]:  # each hides some of those behind
            mask = mask * (1 - texture.body.matte) + item_mask(texture, wanted)
        notes = [] if mask.any() else ["The mask is empty: none of the chosen items was found."]
        return io.NodeOutput(
            mask[None], painted(group_item_map(textures))[None], ui=notice_all(notes)
        )
