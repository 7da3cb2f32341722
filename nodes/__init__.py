"""The nodes: schemas, and thin calls into `diffbody_ops`.

Node modules import the method's heavy parts inside `execute`, so that the host starts quickly.
"""

from comfy_api.latest import ComfyExtension, io

from .animate import Animate
from .edit import EditPoseShape
from .editor import EditorScene
from .fit import FitSMPLX, ProjectTexture
from .host.samples import offer_samples
from .item_mask import ItemMask
from .layers import Layers, SavePSD
from .merge import PoissonMerge
from .refine import FaceCropRefine, IterativeMaskedRefine
from .render import Measure, RenderGuides, RenderWithMask, ToMesh
from .size_chart import SizeChart
from .train import DreamBoothTrain, Prompt


class DiffBodyExtension(ComfyExtension):
    async def on_load(self) -> None:
        offer_samples()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            FitSMPLX,
            ProjectTexture,
            EditPoseShape,
            RenderWithMask,
            DreamBoothTrain,
            IterativeMaskedRefine,
            FaceCropRefine,
            PoissonMerge,
            Prompt,
            RenderGuides,
            Measure,
            ToMesh,
            EditorScene,
            ItemMask,
            SizeChart,
            Layers,
            SavePSD,
            Animate,
        ]


async def comfy_entrypoint() -> DiffBodyExtension:
    return DiffBodyExtension()
