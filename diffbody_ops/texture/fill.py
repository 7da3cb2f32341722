"""Fills holes with patches from the same picture (Wexler et al. 2007; Barnes et al. 2009).

The search is exhaustive at the coarsest level, which settles the layout, and PatchMatch's after
that. Unlike a library's fill, it also says where each patch came from, so detail can be copied at
any resolution.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from ..core.box import Box
from ..core.pixels import (
    Grid,
    array,
    blur,
    centres,
    cut,
    distance_to,
    grow,
    length,
    local_mean,
    look_up,
    merged,
    planes,
    ramp,
    resize,
    sample,
    spread,
)

STRIDE, PATCH = 4, 8
COARSEST_CELLS = 14_000
FEWEST_SOURCES = 12
ROOMY = 0.25  # the share of the source that is to be deep enough for the coarsest patches
# Scenes and garments are mostly layered: the sky above the ground, a shirt above a belt. So a patch
# from another height costs more than one from the side. In squared colour, per squared hole height.
COST_ACROSS, COST_DOWN = 0.01, 0.3
SEAM_PX = 3.0  # at each level, how far into the hole a miss on its rim is corrected
OVERUSE = 0.001  # the cost of each further use of one place, which keeps patches from tiling
CROSSING = 6.0
KNOWN_WEIGHT = 8.0
# A fourth channel holds how busy the picture is (Newson et al. 2014). Without it, plain patches
# always match best, and a crowd is filled with road.
BUSY_WEIGHT, CHANNELS = 2.5, 4
PEELED, UNFILLED = 0.4, 0.02  # how far a pixel is trusted once it is filled, and before
# Where the surroundings have less fine detail than this, as in a blurred or plain backdrop, patches
# can only add blotches. They then give the grain alone.
CALM, CALM_REACH = (0.004, 0.011), 0.06
LINES = (0.06, 0.025)  # detail above the first is a line, which the patches have lined up
MOST_TINT = 0.07  # a patch may be this much lighter or darker than its source, to follow shading
_TAPER = torch.hann_window(PATCH + 2, periodic=False)[1:-1].square()
_WINDOW = (_TAPER[:, None] * _TAPER)[..., None]


@dataclass(frozen=True, eq=False)
class Filled:
    image: Tensor
    offsets: Tensor  # (H, W, 2) from each pixel to its source; zero where nothing was copied

    def enlarged(self, fine: Tensor, grain: float = 1.0) -> Tensor:
        """At the size of the `fine` original, with the grain of the places that it came from.

        `grain` is the size of the coarsest detail that counts as such, in the fill's pixels.
        """
        size, small = Box.of_image(fine).size, Box.of_image(self.image).size
        if size == small and grain == 1:
            return self.image
        rows, columns = ((torch.arange(size[i]) * small[i]) // size[i] for i in (1, 0))
        steps = (self.offsets * torch.tensor(size) / torch.tensor(small)).round()
        places = steps.index_select(0, rows).index_select(1, columns).add_(centres(size))
        copied = resize((self.offsets != 0).any(-1).float(), size)[..., None]
        result = resize(self.image, size)
        detail = sample(fine - resize(resize(fine, small), size), places)
        if grain > 1:
            sigma = 0.5 * grain * size[0] / small[0]
            voted = result - blur(result, sigma)
            faint = ramp(blur(length(voted), 2 * sigma), *LINES)[..., None]
            detail = detail.lerp(sample(fine - blur(fine, sigma), places) - voted, faint)
        return detail.mul_(copied).add_(result).clamp_(0, 1)


def fill(image: Tensor, hole: Tensor, known: Tensor, source: Tensor | None = None) -> Filled:
    """Replaces the bool `hole` so that it continues the `known` pixels. The rest are ignored.

    Patches are copied from `source`, or else from all that is known.
    """
    frame = Box.of_image(image)
    offsets = torch.zeros(frame.height, frame.width, 2)
    if not hole.any() or not known.any():
        return Filled(image, offsets)
    source, count = known if source is None else source, 1
    while hole.numel() > COARSEST_CELLS * 4 ** (count - 1):
        count += 1
    # A patch that fits only the widest spots of a garment would repeat those all over.
    if count > 1 and (distance_to(~source) > PATCH * 2**count / 4).sum() < ROOMY * source.sum():
        count -= 1
    unit = STRIDE * 2 ** (count - 1)
    padded = Box(0, 0, *(max(-(-side // unit), 3) * unit for side in frame.size))
    masks = torch.stack([hole, known, source], -1).float()
    levels = [(cut(_with_busyness(image, known), padded).contiguous(), cut(masks, padded, 0))]
    for _ in range(count - 1):
        half = (levels[-1][0].shape[1] // 2, levels[-1][0].shape[0] // 2)
        levels.append((resize(levels[-1][0], half), resize(levels[-1][1], half)))

    guess, matches = image, None
    height = Box.of_mask(hole).height + 40
    for index, (picture, masks) in reversed(list(enumerate(levels))):
        sure = masks[..., 1] > 0.99
        start = (
            _bridged(picture, sure)
            if matches is None
            else resize(guess, Box.of_image(picture).size)
        )
        picture = torch.where(sure[..., None], picture, start)
        level = _Level(picture, masks[..., 0] > 0, sure, masks[..., 2] > 0.99, height / 2**index)
        guess, matches = level.solve(matches, 2)
    if matches is not None:
        offsets = matches.repeat_interleave(STRIDE, 0).repeat_interleave(STRIDE, 1)
        offsets = offsets[STRIDE // 2 :, STRIDE // 2 :][frame.slices].float() * hole[..., None]
    low, high = image[known].aminmax(dim=0)
    guess = _calmed(guess[frame.slices][..., :3], image, known)
    guess = _no_sharper(torch.where(known[..., None], image, guess), known).clamp(low, high)
    return Filled(torch.where(hole[..., None], guess, image), offsets)


def _with_busyness(image: Tensor, known: Tensor) -> Tensor:
    inner = grow(known, -1.5).float()
    detail = length(image - blur(image, 1.5)).clamp_(max=0.1)[..., None]
    return torch.cat([image, BUSY_WEIGHT * local_mean(detail, inner, 2.5)], -1)


def _calmed(filled: Tensor, image: Tensor, known: Tensor) -> Tensor:
    grid = Grid.within(Box.of_image(image), 40_000)
    share = grid.take(known.float())
    sure = share > 0.99
    if not sure.any():
        return filled
    detail = (image - local_mean(image, known.float(), 2.0)).abs_() @ torch.full((3,), 1 / 3)
    detail = local_mean(grid.take(detail * known)[..., None], sure.float(), 1.5)
    detail = spread(detail, sure.float())[..., 0]
    reach = CALM_REACH * max(grid.size)
    calm = ramp(detail, *CALM[::-1]) * ramp(distance_to(sure), 2 * reach, reach)
    if not calm.any():
        return filled
    small = grid.take(image)
    smooth = _bridged(small, sure)
    smooth = torch.lerp(
        spread(small, sure.float()), blur(smooth, 1.5), ramp(distance_to(sure), 0, 8)[..., None]
    )
    size = Box.of_image(image).size
    return filled + resize(calm[..., None] * (smooth - grid.take(filled)), size)


def _no_sharper(filled: Tensor, known: Tensor) -> Tensor:
    """Softens the seams between patches, wherever they are sharper than the scene around them."""
    sure = grow(known, -3).float()
    if not sure.any():
        return filled
    detail = filled - blur(filled, 1.6)
    own = blur(length(detail).square_(), 2.0)
    most = torch.from_numpy(cv2.dilate(array(own * sure), torch.ones(17, 17).byte().numpy()))
    usual = spread(most[..., None], sure)[..., 0]
    return filled - detail * (1 - (usual / (own + 1e-8)).clamp(max=1))[..., None]


def _bridged(picture: Tensor, known: Tensor) -> Tensor:
    """A first guess: straight bridges across and down. Those whose two ends agree count most."""
    ends = local_mean(picture, known.float(), 0.6)
    total, weights = 1e-7 * spread(picture, known.float()), torch.full_like(picture[..., :1], 1e-7)
    for axis, favour in ((1, 2.0), (0, 1.0)):
        side = known.shape[axis]
        place = torch.arange(side).unsqueeze(1 - axis).expand_as(known)
        before = torch.where(known, place, -1).cummax(axis).values
        after = torch.where(known, place, side).flip(axis).cummin(axis).values.flip(axis)
        first, last = (
            ends.gather(axis, index.clamp(0, side - 1)[..., None].expand_as(ends))
            for index in (before, after)
        )
        span = (after - before).clamp_min(1)[..., None]
        # Lines that cross a bridge near its ends would be cut by it.
        pairs = known & known.roll(1, axis)
        change = length(picture - picture.roll(1, axis))[..., None]
        crossing = spread(local_mean(change, pairs.float(), 3.0), pairs.float())
        doubt = length(first - last)[..., None] + CROSSING * crossing + 0.03
        weight = favour / (span * doubt).square()
        weight = weight * ((before >= 0) & (after < side))[..., None]
        total = total + weight * first.lerp(last, (place - before)[..., None] / span)
        weights = weights + weight
    return total / weights


class _Level:
    """Patches on a lattice over the hole, at one resolution. A patch is named by its corner."""

    def __init__(
        self, picture: Tensor, hole: Tensor, known: Tensor, source: Tensor, hole_height: float
    ) -> None:
        framed = Box.of_image(picture).grown(STRIDE)
        self.picture, self.hole = cut(picture, framed), cut(hole, framed, 0)
        self.known = cut(known, framed, 0).float()
        self.rim = cut(known & grow(hole, 2), framed, 0)
        self.width = framed.width
        self.costs = torch.tensor([COST_ACROSS, COST_DOWN]) / hole_height**2
        kernel = torch.ones(PATCH, PATCH, dtype=torch.uint8).numpy()
        whole = cv2.erode(array(cut(source, framed, 0)), kernel, anchor=(0, 0))
        self.usable = torch.from_numpy(whole).bool().flatten()
        self.wanted = functional.max_pool2d(self.hole[None].float(), PATCH, STRIDE)[0] > 0
        self.corners = self.wanted.nonzero().flip(1) * STRIDE
        self.uses = torch.zeros(len(self.usable) // STRIDE)  # of each block, as a source
        self.random = torch.Generator().manual_seed(0)

    def solve(self, coarser: Tensor | None, rounds: int) -> tuple[Tensor, Tensor | None]:
        """The filled picture, and the lattice of offsets if there were patches to copy."""
        inner = (slice(STRIDE, -STRIDE),) * 2
        if self.usable.sum() < FEWEST_SOURCES:
            return self.picture[inner], None
        if coarser is None:
            offsets = self._peel()
        else:
            x, y = (self.corners // STRIDE).T // 2
            offsets = 2 * coarser[y, x]
            lost = ~self._allowed(offsets)
            if lost.any():
                offsets[lost] = self._search_all(lost, self.known + PEELED)
        for _ in range(rounds):
            offsets = self._search_near(offsets)
            self._vote(offsets)
        return self.picture[inner], self._lattice(offsets)

    def _flat(self, corners: Tensor) -> Tensor:
        last = len(self.usable) - (PATCH - 1) * (self.width + 1) - 1
        return (corners[:, 1] * self.width + corners[:, 0]).clamp(0, last)

    def _allowed(self, offsets: Tensor) -> Tensor:
        corners = self.corners + offsets
        return (
            self.usable[self._flat(corners)] & (corners[:, 0] >= 0) & (corners[:, 0] < self.width)
        )

    def _patches(self, corners: Tensor) -> Tensor:
        count = len(self.usable) - (PATCH - 1) * (self.width + 1)
        every = self.picture.as_strided(
            (count, PATCH, PATCH * CHANNELS), (CHANNELS, self.width * CHANNELS, 1)
        )
        return every[self._flat(corners)].flatten(1)

    def _lattice(self, offsets: Tensor) -> Tensor:
        lattice = torch.zeros(*self.wanted.shape, 2, dtype=torch.long)
        lattice[self.wanted] = offsets
        return lattice

    def _weights(self, trust: Tensor) -> Tensor:
        """For the values of each patch, from a map of how far its pixels are trusted."""
        each = trust.unfold(0, PATCH, STRIDE).unfold(1, PATCH, STRIDE)[self.wanted].flatten(1)
        return functional.normalize(each, p=1, dim=1).repeat_interleave(CHANNELS, 1) / 3

    def _peel(self) -> Tensor:
        """Fills ring by ring from the rim, which is the part that an edit uncovers."""
        depth = look_up(distance_to(self.known > 0), self.corners + PATCH // 2)
        rings, trust = (depth / STRIDE + 0.5).long(), self.known + UNFILLED
        offsets = torch.zeros_like(self.corners)
        for ring in rings.unique():
            offsets[rings == ring] = self._search_all(rings == ring, trust)
            trust = trust.maximum(PEELED * self._vote(offsets, rings <= ring))
        return offsets

    @cached_property
    def _sources(self) -> tuple[Tensor, Tensor]:
        """Corners of whole patches, and their values beside their squares."""
        flat = self.usable.nonzero()[:, 0]
        flat = flat[:: len(flat) // 4000 + 1]
        corners = torch.stack([flat % self.width, flat // self.width], 1)
        values = self._patches(corners)
        return corners, torch.cat([values, values.square()], 1)

    def _search_all(self, which: Tensor, trust: Tensor) -> Tensor:
        corners, (sources, values) = self.corners[which], self._sources
        weights = self._weights(trust)[which]
        costs = torch.cat([-2 * weights * self._patches(corners), weights], 1) @ values.T
        costs += torch.cdist(corners * self.costs.sqrt(), sources * self.costs.sqrt()).square_()
        place = (sources // STRIDE) @ torch.tensor([1, self.width])
        uses, best = self.uses, torch.zeros(len(costs), dtype=torch.long)
        for rows in torch.randperm(len(costs), generator=self.random).chunk(6):
            best[rows] = (costs[rows] + OVERUSE * uses[place]).min(1).indices
            uses += torch.bincount(place[best[rows]], minlength=len(uses))
        return sources[best] - corners

    def _search_near(self, offsets: Tensor) -> Tensor:
        own = self._patches(self.corners)
        # What is known outweighs what was guessed, or a line would enter the hole with a kink.
        trust = self._weights(1 + KNOWN_WEIGHT * self.known)

        def cost(trial: Tensor, rows: Tensor | slice) -> Tensor:
            apart = (
                self._patches(self.corners[rows] + trial[rows])
                .sub_(own[rows])
                .square_()
                .mul_(trust[rows])
                .sum(1)
            )
            return apart + trial[rows].square().float() @ self.costs

        least = cost(offsets, slice(None))
        for move in ((1, 0), (-1, 0), (1, 1), (-1, 1), 1, 6, 1):
            if isinstance(move, int):
                trial = offsets + torch.randint(
                    -move, move + 1, offsets.shape, generator=self.random
                )
            else:
                trial = self._lattice(offsets).roll(*move)[self.wanted]
            rows = (self._allowed(trial) & (trial != offsets).any(1)).nonzero()[:, 0]
            costs = cost(trial, rows)
            # A neighbour's offset wins a near tie: long runs from one source keep texture sharp.
            better = costs < least[rows] * (0.9 if isinstance(move, int) else 1.1)
            offsets[rows[better]], least[rows[better]] = trial[rows[better]], costs[better]
        return offsets

    def _vote(self, offsets: Tensor, which: Tensor | slice = slice(None)) -> Tensor:
        """Lays some of the patches over the hole, and gives the bool pixels that they cover."""
        corners = self.corners[which]
        copied, own = (
            self._patches(at).view(-1, PATCH**2, CHANNELS)
            for at in (corners + offsets[which], corners)
        )
        tint = torch.full((PATCH**2,), PATCH**-2) @ (own - copied)
        copied += tint.clamp(-MOST_TINT, MOST_TINT)[:, None]
        weighted = functional.pad(copied, (0, 1), value=1).unflatten(1, (PATCH, PATCH)) * _WINDOW
        quarters = weighted.view(-1, 2, STRIDE, 2, STRIDE, CHANNELS + 1)
        rows, columns = self.wanted.shape
        blocks = torch.zeros(rows + 1, columns + 1, STRIDE, STRIDE, CHANNELS + 1)
        x, y = (corners // STRIDE).T
        for down in range(2):
            for across in range(2):
                blocks[y + down, x + across] += quarters[:, down, :, across]
        *sums, weight = planes(blocks.transpose(1, 2).reshape(*self.hole.shape, -1))
        covered = weight > 0
        weight.clamp_min_(1e-9)
        voted = merged(plane.div_(weight) for plane in sums)
        # Whatever the patches miss on the hole's rim is spread inward, which leaves no seam.
        rim = self.rim & covered
        if rim.any():
            reach = (-distance_to(rim) / SEAM_PX).exp()
            voted.addcmul_(spread(self.picture - voted, rim.float()), merged([reach] * CHANNELS))
        cv2.copyTo(array(voted), array(self.hole & covered), array(self.picture))
        return covered
