import torch

from diffbody_ops.core.pixels import centres
from diffbody_ops.rendering.healing import heal
from diffbody_ops.scene.placed import Join

X, Y = centres((200, 200)).unbind(-1)
CLOTH = torch.tensor([0.8, 0.2, 0.1])


def test_flaps_and_nicks_go_near_a_join_and_stay_elsewhere():
    def spike(row):
        return (Y - row).abs() < 2

    solid = ((X < 100) & ~(spike(110) & (X > 90))) | ((spike(90) | spike(10)) & (X < 112))
    opacity = solid.float()
    colour = opacity[..., None] * CLOTH
    heal(colour, opacity, torch.zeros(200, 200), Join(torch.tensor([[100.0, 100]] * 2), 0.05), 1000)
    assert opacity[90, 104:].max() == 0
    assert opacity[110, :96].min() == 1
    assert opacity[10, 110] == 1
    assert torch.allclose(colour, opacity[..., None] * CLOTH, atol=1e-3)
