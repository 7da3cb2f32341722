"""The far side of a mannequin: guessed from one photo, taken from a second, and in the GLB."""

import io
from dataclasses import replace

import numpy as np
import pygltflib
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.raster import rasterise
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.rendering.glb import rigged_glb
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.project import project_texture
from known_poses import pose_of
from mannequin import SHIRT, fitted_mannequin

YELLOW, GREEN = torch.tensor([[0.9, 0.85, 0.1], [0.1, 0.7, 0.2]])


@pytest.fixture(scope="module")
def front(models):
    return fitted_mannequin(models, pose_of("a_pose", 0, (0, 0, 3)), (300, 400), (YELLOW, 1))


@pytest.fixture(scope="module")
def behind(models):
    """Darker, further off, and in another pose."""
    pose = pose_of("standing", 180, (0.2, 0, 3.4))
    return fitted_mannequin(models, pose, (320, 480), (GREEN, -1), light=0.7)


@pytest.fixture(scope="module")
def both(front, behind):
    return project_texture(front, also=[behind])


def turned(avatar, degrees):
    return render(edit(avatar, ShapeEdit(), PoseEdit(turn_degrees=degrees)))


def near(image, colour):
    return (image - colour).norm(dim=-1) < 0.15


def test_a_guessed_back_has_the_shirt_without_its_badge(front):
    result = turned(project_texture(front), 180)
    assert near(front.photo, YELLOW).sum() > 150
    assert not near(result.image, YELLOW).any()
    assert near(result.image, SHIRT).sum() > 0.9 * near(front.photo, SHIRT).sum()


def test_a_second_photo_gives_the_back_in_the_light_of_the_first_and_it_is_not_invented(both):
    result = turned(both, 170)
    badge = near(result.image, GREEN)
    assert badge.sum() > 150
    assert result.refine_mask[badge].mean() < 0.1
    assert not near(result.image, YELLOW).any()
    assert torch.equal(turned(both, 0).image, both.body.photo)


def test_a_photo_in_other_clothes_is_refused(front, behind):
    red = (behind.photo[..., :1] > 2.5 * behind.photo[..., 1:2]).float()
    other = replace(behind, photo=behind.photo.lerp(behind.photo.roll(1, -1), red))
    with pytest.raises(DiffBodyError, match=r"other clothes.*trunk"):
        project_texture(front, also=[other])


class Figure:
    """A GLB, read and skinned as the glTF specification says."""

    def __init__(self, data):
        self.file = pygltflib.GLTF2.load_from_bytes(data)
        self.names = [node.name for node in self.file.nodes]

    def bytes_of(self, view):
        view = self.file.bufferViews[view]
        return self.file.binary_blob()[view.byteOffset :][: view.byteLength]

    def values(self, index):
        accessor = self.file.accessors[index]
        kind = {5121: np.uint8, 5125: np.uint32, 5126: np.float32}[accessor.componentType]
        return np.frombuffer(self.bytes_of(accessor.bufferView), kind).reshape(accessor.count, -1)

    def bones(self, posed):
        skin, (animation,) = self.file.skins[0], self.file.animations
        local = np.tile(np.eye(4), (len(skin.joints), 1, 1))
        local[:, :3, 3] = [self.file.nodes[joint].translation for joint in skin.joints]
        for channel in animation.channels * posed:
            value = self.values(animation.samplers[channel.sampler].output)[0]
            if channel.target.path == "rotation":
                local[channel.target.node, :3, :3] = Rotation.from_quat(value.copy()).as_matrix()
            else:
                local[channel.target.node, :3, 3] = value
        for joint in skin.joints:
            for child in self.file.nodes[joint].children:
                local[child] = local[joint] @ local[child]
        return local

    def surfaces(self, posed):
        unbind = self.values(self.file.skins[0].inverseBindMatrices).reshape(-1, 4, 4)
        moves = self.bones(posed) @ unbind.transpose(0, 2, 1)
        for part in self.file.meshes[0].primitives:
            given = {k: self.values(v) for k, v in vars(part.attributes).items() if v is not None}
            blend = (given["WEIGHTS_0"][..., None, None] * moves[given["JOINTS_0"]]).sum(1)
            points = (blend[:, :3, :3] @ given["POSITION"][..., None])[..., 0] + blend[:, :3, 3]
            png = self.bytes_of(self.file.images[part.material].bufferView)
            picture = np.array(Image.open(io.BytesIO(png))) / 255
            x, y = (given["TEXCOORD_0"] * picture.shape[1::-1]).astype(int).T
            faces = self.values(part.indices).reshape(-1, 3).astype(np.int64)
            yield [torch.tensor(one) for one in (points, faces, given["NORMAL"], picture[y, x])]


def test_the_glb_rests_in_a_t_and_its_animation_gives_our_picture(both):
    posed = edit(both, ShapeEdit(), PoseEdit("wave", turn_degrees=20))
    figure = Figure(rigged_glb(posed))
    rest = dict(zip(figure.names, figure.bones(False)[:, :3, 3], strict=False))
    assert rest["LeftHand"] - rest["LeftArm"] == pytest.approx([0.5, 0, 0], abs=0.07)
    assert rest["RightFoot"][1] == pytest.approx(0.07, abs=0.04)

    points, _, normals, colours = next(figure.surfaces(False))
    for colour, way in ((YELLOW, 1), (GREEN, -1)):
        badge = near(colours, colour)
        assert (way * normals[badge, 2]).mean() > 0.7
        assert (way * points[badge, 2]).mean() > 0.04

    hips, covered = torch.tensor(figure.bones(True)[0, :3, 3]), []
    for points, faces, _, _ in figure.surfaces(True):
        seen = (points - hips).float() * torch.tensor([1, -1, -1]) + posed.pose.position
        covered += [rasterise(posed.camera.project(seen), seen[:, 2], faces, (300, 400)).covered]
    masks = torch.stack([torch.stack(covered).any(0), render(posed).person_mask > 0.5])
    assert masks.all(0).sum() / masks.any(0).sum() > 0.8
