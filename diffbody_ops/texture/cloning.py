"""Fills a hole in one cloth as a healing brush does: with a few large pieces, each in a new light.

Small patches that vote lose a weave's sharpness and a print's order. A piece keeps both.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, cut, distance_to, grow, local_mean, ramp, spread

CELLS_PER_M = 200  # of the search
PIECE_M, RIM_M, FEATHER_M = 0.075, 0.014, 0.005  # half a piece's side; its overlap; its soft edge
SHADOW_M = 0.028  # how far what lay on the cloth darkens it
MOST_TINT = 0.1  # as a log: how far a piece's hue may be changed
SHARPENED = 0.6  # a copy is resampled once more than the photo beside it
BLACK = 0.12  # added to colours before their ratio is taken, which it steadies
MOST_PIECES = 40
SHADING_M = 0.02  # broader changes of tone are the light's
# What a piece pays, in squared colour: for a tone that is off, for each unit of contrast more or
# less than around the hole, for not covering it, and for coming from a metre higher or lower.
TONE_COST, CONTRAST_COST, GAP_COST, HEIGHT_COST = 0.06, 6.0, 3.0, 2.0
SALIENT_M, SALIENCE_COST = 0.008, 12.0  # nor should it bring a seam or a button along
BOLD = 0.03  # each such step of contrast doubles the stretch over which tones are compared
LEAST_COST = 1e-4


@dataclass(frozen=True, eq=False)
class _Source:
    """A picture and the bool pixels that may be copied, and what a search sees of them."""

    colour: Tensor
    usable: Tensor
    seen: Tensor  # (h, w, 4) on the grid: detail and a little tone, then the squares of those
    contrast: Tensor
    share: Tensor
    usual: Tensor  # the contrast of its plain stretches
    salience: Tensor  # how far a seam or a button stands out from that


def cloned(colour: Tensor, hole: Tensor, known: Tensor, usable: Tensor, unit: float) -> Tensor:
    """The picture with its bool `hole` filled from `usable` pixels, to meet the `known` ones."""
    frame = Box.of_image(hole)
    grid = Grid.over(frame, min(CELLS_PER_M / unit, 1))
    sources = [_source(colour.flip(way), usable.flip(way), grid, unit) for way in ([], [1])]
    result = torch.where(known[..., None], colour, spread(colour, known.float()))
    left, done = hole.clone(), known.clone()
    for _ in range(MOST_PIECES):
        near = distance_to(~left) * (distance_to(done) < 0.6 * PIECE_M * unit)
        if near.max() < 1.5:
            break
        y, x = divmod(int(near.argmax()), frame.width)
        box = Box(x, y, 1, 1).grown(round(PIECE_M * unit)) & frame
        box = Box.around(Box.of_mask(left[box.slices]).corners + box.corners[0])
        piece = torch.zeros_like(left)
        piece[box.slices] = left[box.slices]
        box = box.grown(round(RIM_M * unit)) & frame
        own, piece = result[box.slices], piece[box.slices]
        rim = done[box.slices] & grow(piece, RIM_M * unit)
        source, place = _best(own, piece, rim, box, sources, grid, unit)
        pasted = _paste(own, piece, rim & hole[box.slices], rim, source, place, unit)
        done[box.slices] |= pasted
        left[box.slices] &= ~(pasted if pasted.sum() > 0.08 * piece.sum() else piece)
    result = torch.where(done[..., None], result, spread(result, done.float()))
    # Each piece has only its own rim's light. Together they take that of the cloth further off.
    reach = SHADING_M * unit * (1 + float(sources[0].usual / BOLD) ** 2)
    afar = usable & ~grow(hole, SHADOW_M * unit)
    afar = afar if afar.sum() > 0.35 * usable.sum() else usable
    tone, weight = (
        spread(local_mean(colour, afar.float(), reach), afar.float()),
        (hole | afar).float(),
    )
    wanted, ours = (local_mean(one + BLACK, weight, reach) for one in (tone, result))
    inward = ramp(distance_to(known), 0, SHADOW_M * unit)[..., None]
    return ((result + BLACK) * (wanted / ours.clamp_min(0.01)) ** inward - BLACK).clamp_(0, 1)


def _looks(colour: Tensor, share: Tensor, cells_per_m: float) -> tuple[Tensor, Tensor]:
    """(h, w, 3) what is matched of the cells that count by their `share`, and (h, w) contrast."""
    tone = local_mean(colour, share, SHADING_M * cells_per_m)
    detail = (colour - tone) * share[..., None]
    return detail + TONE_COST**0.5 * tone * share[..., None], detail.square().sum(-1).sqrt()


def _source(colour: Tensor, usable: Tensor, grid: Grid, unit: float) -> _Source:
    share = (grid.take(usable.float()) > 0.99).float()
    seen, contrast = _looks(grid.take(colour), share, unit * grid.scale)
    seen = torch.cat([seen, seen.square().sum(-1, keepdim=True)], -1)
    around = local_mean(contrast[..., None], share, SALIENT_M * unit * grid.scale)[..., 0]
    usual = around[share > 0].median().nan_to_num()
    salience = (around - 1.3 * usual).clamp_min(0).square() * share
    return _Source(colour, usable, seen, contrast, share, usual, salience)


def _best(
    own: Tensor,
    piece: Tensor,
    rim: Tensor,
    box: Box,
    sources: list[_Source],
    grid: Grid,
    unit: float,
) -> tuple[_Source, Box]:
    """The source, and the box of it, that best continues the `rim` into the `piece`."""
    small = Grid.over(Box.of_image(own), grid.scale)
    inner, around = small.take(piece.float()), (small.take(rim.float()) > 0.99).float()
    wanted, contrast = _looks(small.take(own), around, unit * grid.scale)
    usual, count = contrast.sum() / around.sum().clamp_min(1), around.sum().clamp_min(1)
    usual = usual.minimum(sources[0].usual)
    scale = LEAST_COST + contrast.square().sum() / count
    pad_x, pad_y = (side // 2 for side in small.size)

    def slid(picture: Tensor, weights: Tensor) -> Tensor:
        padded = cv2.copyMakeBorder(
            picture.numpy(), pad_y, pad_y, pad_x, pad_x, cv2.BORDER_CONSTANT
        )
        return torch.from_numpy(cv2.matchTemplate(padded, weights.numpy(), cv2.TM_CCORR))

    costs = []
    for source in sources:
        overlap, cover = slid(source.share, around), slid(source.share, inner)
        apart = slid(source.seen, torch.cat([-2 * wanted, around[..., None]], -1))
        apart += slid(source.share, wanted.square().sum(-1))
        cost = apart / overlap.clamp_min(0.05 * count) + 1.5 * scale * (1 - overlap / count)
        cost += (cover < 0.6 * cover.max()) + 0.1 * (overlap < 0.15 * around.sum())
        cost += CONTRAST_COST * (slid(source.contrast, inner) / cover.clamp_min(1) - usual) ** 2
        cost += SALIENCE_COST * slid(source.salience, inner) / cover.clamp_min(1)
        rows = (torch.arange(len(cost)) - pad_y) / grid.scale - box.y
        cost += scale * (
            GAP_COST * (1 - cover / inner.sum()) + HEIGHT_COST * rows.abs()[:, None] / unit
        )
        costs.append(cost)
    which, y, x = np.unravel_index(int(torch.stack(costs).argmin()), (len(costs), *costs[0].shape))
    left, top = grid.to_px(torch.tensor([x - pad_x, y - pad_y])).round().long().tolist()
    return sources[which], Box(left, top, *box.size)


def _paste(
    own: Tensor, piece: Tensor, soft: Tensor, rim: Tensor, source: _Source, place: Box, unit: float
) -> Tensor:
    """Lays a box of a source into `own`, in the light of its `rim`. Gives the pixels covered.

    It fades out over the `soft` part of the rim, which is an earlier piece.
    """
    copied, usable = cut(source.colour, place).contiguous(), cut(source.usable, place, 0)
    copied = (
        copied + SHARPENED * (copied - local_mean(copied, usable.float(), 0.8)) * usable[..., None]
    )
    pasted, both = piece & usable, (rim & usable).float()
    reach = 0.4 * RIM_M * unit * (1 + float(source.usual / BOLD) ** 2)
    if both.any():
        ours, theirs = (local_mean(one + BLACK, both, reach) for one in (own, copied))
        gain = spread((ours.clamp_min(0.01) / theirs.clamp_min(0.01)).log(), both)
    else:
        ours, theirs = (one[pasted].mean(0).nan_to_num() + BLACK for one in (own, copied))
        gain = (ours / theirs).log().expand_as(own)
    grey = (
        ((gain.exp() * (copied + BLACK)).sum(-1) / (copied + BLACK).sum(-1))
        .clamp_min(0.05)
        .log()[..., None]
    )
    gain = grey + (gain - grey).clamp(-MOST_TINT, MOST_TINT)
    gain = gain * ramp(source.usual, 5 * BOLD, 2 * BOLD)
    copied = (copied + BLACK) * blur(gain.contiguous(), 0.25 * RIM_M * unit).exp() - BLACK
    share = ramp(distance_to(pasted), FEATHER_M * unit + 1, 0) * (pasted | (soft & usable))
    own.lerp_(copied, share[..., None])
    return pasted
