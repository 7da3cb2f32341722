"""Which piece of the person each pixel of the photo shows."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from ..body.skeleton import Part, part_weights
from ..core.box import Box
from ..core.pixels import blur, depth_in, grow, joined_to, local_mean, pieces, ramp
from ..core.raster import Fragments, facing_camera, rasterise
from ..fitting.body import Body
from ..fitting.surface import HANDS, LIMB_OF_PART
from ..perception.keypoints import ARMS
from .cutout import Cutout
from .hands import shows_hand, stray_fingers


class Piece(IntEnum):
    """What moves over the rest as a layer of its own. The first five are the `Limb`s."""

    TRUNK = 0
    LEFT_ARM = 1
    RIGHT_ARM = 2
    LEFT_LEG = 3
    RIGHT_LEG = 4
    LEFT_HAND = 5
    RIGHT_HAND = 6
    LEFT_LOAD = 7
    RIGHT_LOAD = 8


ARM_PIECES = (Piece.LEFT_ARM, Piece.RIGHT_ARM)
HAND_PIECES = (Piece.LEFT_HAND, Piece.RIGHT_HAND)
LOAD_PIECES = (Piece.LEFT_LOAD, Piece.RIGHT_LOAD)
MESH_PIECES = len(Piece) - len(LOAD_PIECES)

MESH_DOUBT_M = 0.012  # how far the mesh's inner contours usually are from the photo's
# An arm that the fit sinks this far into the body is still in front of it, and a wrist that the
# pose network sees is by this much more.
ARM_LEAD_M, WRIST_LEAD_M = 0.05, 0.12


@dataclass(frozen=True, eq=False)
class Labels:
    """On the cutout's grid."""

    piece: Tensor  # (h, w), the nearest piece everywhere
    weights: Tensor  # (V, MESH_PIECES) of the outfit's vertices
    cells: Tensor  # (V, 2) of the outfit's vertices
    front: Fragments  # the outfit, as the photo shows it
    hair: Tensor
    head: Tensor  # the head and the hair, with what hides them
    skin: Tensor  # (3,) colour
    real_hands: tuple[bool, ...]  # whether the photo shows each hand


def piece_weights(body: Body) -> Tensor:
    piece_of_part = LIMB_OF_PART.clone()
    piece_of_part[list(HANDS)] = torch.tensor(HAND_PIECES)
    weights = torch.zeros(len(body.vertices), MESH_PIECES)
    skin = part_weights(body.model.surface.weights)
    weights[: len(skin)].index_add_(1, piece_of_part, skin)
    weights[len(body.model.parts) :] = torch.eye(MESH_PIECES)[Piece.TRUNK]
    return weights


def label(body: Body, cutout: Cutout, carried: Tensor) -> Labels:
    """Weighs the mesh, the segmenter and the colours. `carried` is (2, h, w) bool on the grid."""
    grid, unit, outline = cutout.grid, cutout.cells_per_m, body.observation.outline
    image, person = cutout.small[..., :3].contiguous(), cutout.small[..., 3] > 0.5
    weights, cells = piece_weights(body), grid.to_cells(body.camera.project(body.vertices))
    faces = body.outfit.faces[facing_camera(cells, body.outfit.faces)]
    in_view = torch.stack([body.keypoints.points[joints[2], 2] > 0.7 for joints, _ in ARMS])
    forearms = part_weights(body.outfit.points.weights)[:, [Part.LEFT_FOREARM, Part.RIGHT_FOREARM]]
    lead = ARM_LEAD_M * weights[:, [*ARM_PIECES, *HAND_PIECES]].sum(1)
    lead += WRIST_LEAD_M * (forearms + weights[:, list(HAND_PIECES)]) @ in_view.float()
    front = rasterise(cells, body.vertices[:, 2] - lead, faces, grid.size)
    drawn = front.scatter(front.gather(weights).max(1).indices, -1)
    hair = (grid.take_from(outline.grid, outline.hair.float(), 0) > 0.5) & person
    skin, skull = (
        outline.skin,
        body.outfit.faces[body.outfit.parts[body.outfit.faces[:, 0]] == Part.HEAD],
    )
    head = grow(rasterise(cells, body.vertices[:, 2], skull, grid.size).covered | hair, 0.01 * unit)

    scores = torch.stack([depth_in(drawn == piece) for piece in range(MESH_PIECES)])
    scores = (scores / (MESH_DOUBT_M * unit)).clamp(max=2.5)
    real_hands = []
    for side, (arm, hand) in enumerate(zip(ARM_PIECES, HAND_PIECES, strict=True)):
        logits = blur(grid.take_from(outline.grid, outline.arms[side], 0), 0.004 * unit)
        limb = (drawn == arm) | (drawn == hand)
        # The segmenter often outlines only a sleeve. Its "no" counts where it found the arm.
        found = local_mean((logits > 0).float()[..., None], limb.float(), 0.05 * unit)[..., 0]
        against = ramp(found, 0.2, 0.45) * (1.5 * logits).clamp(-3.5, 0)
        real_hands.append(shows_hand(body, side, drawn == hand, logits > 0, cutout))
        reach = ramp(torch.maximum(scores[arm], scores[hand]), -5, -3)
        if not real_hands[-1]:
            # What lies over a pocketed hand is not a part of the arm, but a wrist or a cuff is.
            wrist = body.keypoints.points[ARMS[side][0][2], 2]
            pocket = (scores[hand] > scores[arm]) & (wrist > 0) & ((logits < 1) | (wrist < 0.4))
            scores[arm] = torch.maximum(scores[arm], scores[hand]) - 20 * pocket
            scores[hand] = -1e4
        scores[[arm, hand]] += against + (2.5 * logits).clamp(0, 6.5) * reach
    scores[Piece.TRUNK] += 6 * hair
    piece = _by_colour(scores, image, person, unit)

    for side, load in enumerate(LOAD_PIECES):
        piece[grow(carried[side], 2) & ~(person & ~carried[side])] = load
    for arm, hand in zip(ARM_PIECES, HAND_PIECES, strict=True):
        own = (piece == hand) & person
        if own.any():
            behind = person & ~head & (piece != arm) & (piece < Piece.LEFT_HAND)
            piece[stray_fingers(own, behind, skin, cutout)] = hand
    return Labels(piece, weights, cells, front, hair, head, skin, tuple(real_hands))


def _by_colour(scores: Tensor, image: Tensor, person: Tensor, unit: float) -> Tensor:
    """Moves each border to where the colours of its two sides meet, and removes specks."""
    first = scores.max(0).indices
    for piece in range(len(scores)):
        own = (first == piece) & person
        box = Box.of_mask(own).grown(round(0.05 * unit)) & Box.of_image(own)
        if not own.any():
            continue
        colours, sure = image[box.slices], own[box.slices] * ramp(scores[piece][box.slices], -1, 2)
        mean = local_mean(colours, sure, 0.02 * unit)
        unlike = (colours - mean).square().sum(-1, keepdim=True)
        usual = local_mean(unlike, sure, 0.03 * unit) + 0.004
        cost = (unlike / usual + usual.log() - torch.tensor(0.004).log())[..., 0].clamp(max=6)
        scores[piece] -= 0.5 * 6
        scores[piece][box.slices] += 0.5 * (6 - blur(cost, 0.003 * unit))
    labels = scores.max(0).indices
    for piece in range(len(scores)):
        own = (labels == piece) & person
        core = grow(own, -(0.005 if piece >= Piece.LEFT_HAND else 0.013) * unit)
        if piece >= Piece.LEFT_HAND and core.any():  # a hand is all of one piece
            main = max(pieces(own), key=lambda part: int(part.sum()))
            core &= joined_to(grow(own, 0.008 * unit), main)
        specks = own & ~joined_to(own, core)
        if core.any() and specks.any():
            # The margin is what a piece right beside the speck needs to take it over.
            scores[piece][grow(specks, 0.01 * unit) & ~(own & ~specks)] -= 8
    return scores.max(0).indices
