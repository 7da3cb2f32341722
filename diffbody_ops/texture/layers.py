"""The person as layers that can move over each other, each complete behind what hid it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..body.model import Points
from ..body.skeleton import other_side
from ..core.box import Box
from ..core.pixels import (
    Grid,
    blur,
    cut,
    distance_to,
    grow,
    guided,
    look_up,
    ramp,
    resize,
    sample,
    spread,
)
from ..core.raster import Fragments, facing_camera, rasterise
from ..fitting.body import Body
from ..fitting.outfit import pinned
from ..fitting.surface import among
from ..perception.skin import bare_skin
from .cutout import Cutout
from .fill import fill
from .hidden import Hidden, far_side, hidden_surface
from .labels import ARM_PIECES, HAND_PIECES, LOAD_PIECES, MESH_PIECES, Labels, Piece
from .lattice import lattice_over

SHARED = 0.25  # at a joint, a vertex with this much weight in each of two pieces is in both
CARD_STEP_M = 0.016
SHADE_M = 0.016  # beside a limb in front, this much surface holds its blur and its shadow
RIM_M, TUCK_M, BORDER_M = 0.006, 0.01, 0.035
HAIR_GAP_M = 0.07
SPECK_M, NECKLINE_M = 0.014, 0.16  # below the head, specks are skin between a necklace's beads
FILL_CELLS_PER_M = 420
SELF_HIDDEN_M = 0.04
MOSTLY_SEEN = 0.6


@dataclass(frozen=True, eq=False)
class Layer:
    """A piece of the outfit's mesh, and a flat card for what sticks out of it: hair, hems, heels.

    A hand that the photo shows, and a load, are a card alone.
    """

    piece: Piece
    vertices: Tensor  # indices into `Layers.points`
    faces: Tensor  # of the mesh, as indices into `vertices`
    card_faces: Tensor
    # On the cutout's grid:
    front: Tensor  # (h, w, 4) colour and opacity, also where other pieces hide this one
    back: Tensor  # (h, w, 4) the far side, as seen through the body
    real: Tensor  # (h, w, 2) where the photo shows this piece: with its very edge, and without

    @property
    def flat(self) -> bool:
        return len(self.faces) == 0


@dataclass(frozen=True, eq=False)
class Layers:
    layers: tuple[Layer, ...]
    points: Points  # the outfit's, then the cards'
    anchors: Tensor  # (N,) the outfit's vertex that each point is, or hangs on
    places: Tensor  # (N, 3) of the points in the photo's camera frame
    in_view: Tensor  # (N,) 0 where the point's own layer hides it
    beside_arm: Tensor  # (N, 2) 1 at the border between each arm and the body behind it
    hidden: Hidden


def build_layers(body: Body, cutout: Cutout, labels: Labels) -> Layers:
    alpha = cutout.small[..., 3]
    shares = labels.front.interpolate(labels.weights)
    anchors, places = [torch.arange(len(body.vertices))], [body.vertices]
    in_view = torch.ones(len(body.vertices))
    layers: dict[Piece, Layer] = {}
    meshes: dict[Piece, Fragments] = {}
    for piece in Piece:
        own = labels.piece == piece
        flat = piece >= Piece.LEFT_HAND and bool((own & (alpha > 0.5)).sum() > 3)
        if piece in LOAD_PIECES and not flat:
            continue
        members = labels.weights[:, piece if piece < MESH_PIECES else piece - 2] > SHARED
        if piece in ARM_PIECES:  # hair on a shoulder swells the mesh there, and is not sleeve
            members &= ~look_up(labels.hair, labels.cells) | (labels.weights[:, piece] > 1 - SHARED)
        faces = body.outfit.faces[members[body.outfit.faces].any(1)]
        shown = faces[facing_camera(labels.cells, faces)]
        meshes[piece] = mesh = rasterise(labels.cells, body.vertices[:, 2], shown, cutout.grid.size)
        if piece < MESH_PIECES:
            own = own | _joints(piece, shares[..., piece], labels, cutout.cells_per_m)
            main = labels.weights.max(1).indices == piece
            behind = body.vertices[main, 2] - look_up(mesh.depth, labels.cells[main])
            in_view[main] = ramp(behind, 2 * SELF_HIDDEN_M, SELF_HIDDEN_M)

        front, real = _pictures(piece, own, None if flat else mesh, cutout, labels)
        if flat and not (front[..., 3] > 0.01).any():  # a speck, which its own soft edge swallows
            if piece in LOAD_PIECES:
                continue
            flat, (front, real) = False, _pictures(piece, own, mesh, cutout, labels)
        loose = (front[..., 3] > 0.01) & (flat | ~grow(mesh.covered, -3))
        nodes, card_faces, anchor = _card(
            body, cutout, labels, loose, shown if len(shown) else faces, flat
        )
        used, mesh_faces = (faces[:0] if flat else faces).unique(return_inverse=True)
        vertices = torch.cat([used, sum(map(len, places)) + torch.arange(len(nodes))])
        anchors.append(anchor)
        places.append(nodes)
        back = far_side(body, labels, cutout, front) if piece == Piece.TRUNK else front
        layers[piece] = Layer(
            piece, vertices, mesh_faces, card_faces + len(used), front, back, real
        )

    for piece in (*ARM_PIECES, Piece.LEFT_LEG, Piece.RIGHT_LEG):
        layers[piece] = _from_the_other_side(body, labels, layers, piece, meshes[piece])
    cards = body.outfit.points[torch.cat(anchors[1:])]
    points = Points.joined(
        [body.outfit.points, pinned(cards, torch.cat(places[1:]), body.shape, body.bones)]
    )
    in_view = torch.cat([in_view, torch.ones(len(cards.template))])
    cells = cutout.grid.to_cells(body.camera.project(torch.cat(places)))
    beside_arm = torch.stack(
        [look_up(_border(side, labels, cutout), cells) for side in range(2)], 1
    )
    hidden = hidden_surface(body, labels, cutout, torch.cat(anchors), torch.cat(places))
    return Layers(
        tuple(layers.values()),
        points,
        torch.cat(anchors),
        torch.cat(places),
        in_view,
        beside_arm,
        hidden,
    )


def _border(side: int, labels: Labels, cutout: Cutout) -> Tensor:
    person = cutout.small[..., 3] > 0.5
    arm = person & among(labels.piece, (ARM_PIECES[side], HAND_PIECES[side]))
    behind = (
        person & ~labels.head & among(labels.piece, (Piece.TRUNK, Piece.LEFT_LEG, Piece.RIGHT_LEG))
    )
    apart_m = torch.maximum(distance_to(arm), distance_to(behind)) / cutout.cells_per_m
    return ramp(apart_m, 1.5 * BORDER_M, BORDER_M)


def _joints(piece: Piece, share: Tensor, labels: Labels, unit: float) -> Tensor:
    """The pixels at a shoulder, hip or wrist, which this piece has in common with its neighbour."""
    if piece in HAND_PIECES:
        arm = labels.piece == ARM_PIECES[HAND_PIECES.index(piece)]
        return arm & grow(labels.piece == piece, 0.015 * unit) & grow(share > 0.05, 0.02 * unit)
    unrelated = labels.piece >= Piece.LEFT_HAND
    if piece in ARM_PIECES:
        unrelated = (
            unrelated & (labels.piece != HAND_PIECES[ARM_PIECES.index(piece)])
        ) | labels.hair
    joint = (share > 0.6 * SHARED) & (share < 1 - 0.6 * SHARED) & ~unrelated
    return joint | (grow(joint, 0.01 * unit) & ~labels.front.covered)


def _card(
    body: Body, cutout: Cutout, labels: Labels, loose: Tensor, faces: Tensor, flat: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """A lattice over the `loose` pixels: its (N, 3) nodes, its faces and each node's vertex."""
    lattice = lattice_over(grow(loose, 2), max(round(CARD_STEP_M * cutout.cells_per_m), 2))
    candidates = faces.unique()
    _, nearest = KDTree(labels.cells[candidates].numpy()).query(lattice.nodes.numpy())
    anchor = candidates[torch.from_numpy(nearest)]
    depth = body.vertices[anchor, 2]
    if flat:  # it is in view, so it is in front of whatever the mesh has there
        over = look_up(labels.front.depth, lattice.nodes).clamp(max=float(depth.mean()))
        depth = (over.quantile(0.2) - 0.02).expand_as(depth)
    return body.camera.unproject(cutout.grid.to_px(lattice.nodes), depth), lattice.faces, anchor


def _pictures(
    piece: Piece, own: Tensor, mesh: Fragments | None, cutout: Cutout, labels: Labels
) -> tuple[Tensor, Tensor]:
    """A piece's colour and opacity, continued behind the others, and where the photo shows it."""
    unit, present = cutout.cells_per_m, cutout.small[..., 3] > 0
    extent = own & present if mesh is None else (own & present) | mesh.covered
    box = Box.of_mask(extent).grown(round(0.05 * unit) + 2) & Box.of_image(own)
    if not extent.any():
        box = Box.of_image(own)
    window, own, present = box.slices, own[box.slices], present[box.slices]
    colour, alpha = cutout.small[window][..., :3].contiguous(), cutout.small[window][..., 3]
    share = ramp(guided(colour, blur(own.float(), 0.8), 2, 1e-3), 0.3, 0.7)
    share = torch.where(grow(present & ~own, 3), share, own.float())
    opacity, real = alpha * share, share
    if mesh is not None:
        # Where the mesh runs on behind another piece, that piece's edge and shade are not ours.
        foreign = ~own & (alpha > 0.5)
        over = labels.front.depth[window] < mesh.depth[window] + 0.02
        over = foreign & mesh.covered[window] & (over | (labels.piece[window] >= Piece.LEFT_HAND))
        if piece in ARM_PIECES:  # an arm's own outline is better known than the mesh's
            over = grow(grow(over, -0.012 * unit), 0.014 * unit) & over
        solid = mesh.covered[window]
        if piece == Piece.TRUNK:  # hair carries on behind a hand
            mass = foreign & grow(grow(labels.hair[window], HAIR_GAP_M * unit), -HAIR_GAP_M * unit)
            over, solid = over | mass, solid | mass
        clear = distance_to(over)
        reach = max(SHADE_M * unit, 2.5)
        real = own * ramp(clear, 0.6 * reach, 1.2 * reach)
        solid = blur((solid & (clear < reach)).float(), 0.7)
        opacity = torch.maximum(opacity, solid * torch.maximum(alpha, over.float()))
        # It reaches under an arm, or a crack would open.
        if piece not in (*ARM_PIECES, *HAND_PIECES):
            arms = among(labels.piece[window], (*ARM_PIECES, *HAND_PIECES))
            under = ramp(blur(grow(own & (alpha > 0.5), TUCK_M * unit + 1).float(), 1.0), 0.3, 0.7)
            opacity = torch.maximum(opacity, under * alpha * grow(arms & present, 2))

    # The outline's last pixels are tinged by the background, which a turn would smear out wide.
    inner = ramp(distance_to(alpha < 0.9), 0.5, max(RIM_M * unit, 1.5) + 0.5)
    known = (real > 0.95) & (inner == 1)
    known = known if known.sum() > 20 else (real > 0.5) & (alpha > 0.5)
    guess = spread(colour, known.float())
    wanted = (real < 1) & (opacity > 0.3) & (alpha > 0.5)
    regions = [(wanted, known)]
    if piece == Piece.TRUNK:  # hidden surface stays dressed, and the head stays a head
        hair = labels.hair[window]
        head = labels.head[window] | grow(grow(hair, HAIR_GAP_M * unit), -HAIR_GAP_M * unit)
        if (hair & (alpha > 0.9)).any():  # a thin rim of hair must not take the forehead's colour
            tone = spread(
                colour,
                hair * ramp(alpha, 0.9, 1) * (colour - labels.skin).norm(dim=-1).clamp(max=1) ** 2,
            )
            nearer_hair = distance_to(hair) <= distance_to(known & ~hair)
            guess = torch.where((nearer_hair & ~known)[..., None], tone, guess)
        # Cloth of a colour near the skin's passes for it in specks, which leave no patch whole.
        bare = bare_skin(colour, labels.skin, known & ~head)
        solid_skin = grow(grow(bare, -SPECK_M * unit), 2.5 * SPECK_M * unit)
        bare &= solid_skin | grow(labels.head[window], NECKLINE_M * unit)
        garment = known & ~head & ~bare
        garment = garment if garment.sum() > 0.25 * (known & ~head).sum() else known & ~head
        regions = [
            (wanted & ~head, garment),
            (wanted & head, known & (hair if (hair & known).sum() > 0.01 * unit**2 else head)),
        ]
    for hole, source in regions if mesh is not None else ():
        if hole.sum() > 0.001 * unit**2 and source.any():
            part = (Box.of_mask(hole).grown(round(0.15 * unit)) & Box.of_image(hole)).slices
            part = part if source[part].sum() > hole.sum() else Box.of_image(hole).slices
            gap = grow(hole[part], 3) & ~known[part]
            filled = _cloth(colour[part], gap, source[part], unit)
            guess[part] = torch.where(gap[..., None], filled, guess[part])
    pure = real * inner
    front = torch.cat([torch.lerp(guess, colour, pure[..., None]), opacity[..., None]], -1)
    outside = Box.of_image(cutout.small).relative_to(box)
    front = cut(front, outside).clone()
    front[..., 3] = cut(opacity, outside, 0)
    return front, cut(torch.stack([real, pure], -1), outside, 0).contiguous()


def _cloth(colour: Tensor, hole: Tensor, source: Tensor, unit: float) -> Tensor:
    """`fill`, enlarged for a small person, on whom one patch would be wider than a lapel."""
    size = Box.of_image(hole).size
    fine = Grid.over(Box.of_image(hole), max(round(FILL_CELLS_PER_M / unit), 1))
    masks = (fine.take(mask.float()) > 0.5 for mask in (hole, source))
    return resize(fill(fine.take(colour.contiguous()), *masks).image, size)


def _from_the_other_side(
    body: Body, labels: Labels, layers: dict[Piece, Layer], piece: Piece, mesh: Fragments
) -> Layer:
    """A limb that the photo hides takes its twin's colours or, failing that, the trunk's."""
    layer, twin = layers[piece], layers[Piece[other_side(piece.name)]]
    seen = float((layer.real[..., 0] * mesh.covered).sum()) / max(len(mesh.pixels), 1)
    if seen > MOSTLY_SEEN:
        return layer
    mirror = torch.cat([body.model.mirror, torch.arange(len(body.model.mirror), len(labels.cells))])
    places = mesh.interpolate(labels.cells[mirror])
    lacking = (1 - blur(layer.real[..., 0], 2) * 2).clamp(0, 1) * mesh.covered
    borrowed = sample(twin.real[..., 0].contiguous(), places, 0) * lacking
    colour = torch.lerp(
        layer.front[..., :3], sample(twin.front, places)[..., :3], borrowed[..., None]
    )
    known = (layer.real[..., 0] * layer.front[..., 3] + borrowed).clamp(0, 1)
    if known.sum() < 0.03 * len(mesh.pixels) + 1:
        colour = layers[Piece.TRUNK].back[..., :3]
    elif seen < 0.05:
        colour = spread(colour, known)
    front = torch.cat([colour, layer.front[..., 3:]], -1)
    return replace(layer, front=front, back=front)
