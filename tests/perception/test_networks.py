import numpy as np
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from safetensors.torch import load_file
from transformers import Dinov2Config, Dinov2Model, Sam2Config, Sam2Model

from diffbody_ops.core.box import Box
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.pixels import resize
from diffbody_ops.core.weights import Models
from diffbody_ops.perception import networks, transformer
from diffbody_ops.perception.dino import describe
from diffbody_ops.perception.people import find_people, pose_heatmaps
from diffbody_ops.perception.region import Region
from diffbody_ops.perception.segmenter import OFF, ON, encode


@pytest.mark.parametrize("file", networks.MEDIAPIPE, ids=lambda file: file.name)
def test_each_network_agrees_with_litert(models, photo, file):
    peer = Interpreter(str(models.path(file)))
    peer.allocate_tensors()
    [given] = peer.get_input_details()
    batch = Region.of_box(Box.of_image(photo)).crop(photo, given["shape"][1])
    peer.set_tensor(given["index"], batch.permute(0, 2, 3, 1).numpy())
    peer.invoke()
    outputs = networks.load(models, file)(batch)
    for ours, output in zip(outputs, peer.get_output_details(), strict=True):
        theirs = peer.get_tensor(output["index"])
        ours = ours.permute(0, 2, 3, 1) if ours.dim() == 4 else ours
        assert np.abs(ours.numpy() - theirs).max() < 2e-4 * max(np.abs(theirs).max(), 1)


@torch.no_grad()
def test_the_segmenter_agrees_with_transformers(models, photo, monkeypatch):
    monkeypatch.setattr(transformer, "PRECISION", torch.float32)
    peer = Sam2Model(Sam2Config()).eval()
    missing, _ = peer.load_state_dict(load_file(models.path(networks.SEGMENTER)), strict=False)
    assert not missing
    image, clicks = resize(photo, (1024, 1024)), torch.tensor([[500.0, 400], [100, 100]])
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    theirs = peer(
        pixel_values=((image - mean) / deviation).permute(2, 0, 1)[None],
        input_points=clicks[None, None] - 0.5,
        input_labels=torch.tensor([[[1, 0]]]),
    )
    logits, quality = encode(image, models).outlines(clicks, torch.tensor([ON, OFF]))
    assert torch.allclose(logits[1:], theirs.pred_masks[0, 0], atol=0.02)
    assert torch.allclose(quality[1:], theirs.iou_scores[0, 0], atol=1e-3)


@torch.no_grad()
def test_the_describer_agrees_with_transformers(models, photo, monkeypatch, tmp_path):
    monkeypatch.setattr(transformer, "PRECISION", torch.float32)
    # Only `from_pretrained` knows what each version of transformers calls the file's weights.
    (tmp_path / "model.safetensors").symlink_to(models.path(networks.DESCRIBER))
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    peer = Dinov2Model.from_pretrained(tmp_path, config=config).eval()
    image = resize(photo, (112, 168))
    states = peer(transformer.as_batch(image), output_hidden_states=True).hidden_states
    theirs = [torch.nn.functional.layer_norm(states[i][0, 1:], (384,)) for i in (8, 12)]
    assert torch.allclose(describe(image, models).flatten(0, 1), torch.cat(theirs, 1), atol=2e-3)


def test_heatmaps_carry_gradients_to_the_picture(models, photo):
    image = photo.clone().requires_grad_()
    pose_heatmaps(image, Region.of_box(Box.of_image(photo)), models).sum().backward()
    assert image.grad.abs().sum() > 0


def test_a_wrong_file_is_named_with_its_address_and_folder(tmp_path, photo):
    for file in networks.ALL:
        (tmp_path / file.name).write_text("<html>Sign in</html>")
    for file, use in ((networks.POSE_DETECTOR, find_people), (networks.SEGMENTER, encode)):
        with pytest.raises(DiffBodyError) as refusal:
            use(photo, Models(tmp_path))
        assert all(part in str(refusal.value) for part in (file.name, file.url, str(tmp_path)))


def test_a_small_person_in_a_wide_scene_is_found_and_the_scene_alone_is_nobody(models, photo):
    scenery = torch.cat([photo[:, :70], photo[:, :70].flip(1)], 1).repeat(2, 8, 1)
    assert find_people(scenery, models) == []
    scenery[400:, 700:972] = photo
    [found], [alone] = find_people(scenery, models), find_people(photo, models)
    apart = found.keypoints.points[:14, :2] - alone.keypoints.points[:14, :2]
    assert (apart - torch.tensor([700, 400])).norm(dim=1).median() < 5
