"""Nodes that let tests put any value on a socket, and read any value from one."""

import json
import uuid
from pathlib import Path

import folder_paths
from comfy_api.latest import ComfyExtension, io
from safetensors.torch import load_file, save_file


class LoadTensor(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema(
            "ProbeLoadTensor", inputs=[io.String.Input("path")], outputs=[io.AnyType.Output()]
        )

    @classmethod
    def execute(cls, path):
        return io.NodeOutput(load_file(path)["value"])


class SaveTensor(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeSaveTensor", inputs=[io.AnyType.Input("value")], is_output_node=True)

    @classmethod
    def execute(cls, value):
        path = Path(folder_paths.get_output_directory(), f"{uuid.uuid4().hex}.safetensors")
        path.parent.mkdir(exist_ok=True)
        save_file({"value": value.cpu().contiguous()}, path)
        return io.NodeOutput(ui={"paths": [str(path)]})


class LoadJson(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        outputs = [io.AnyType.Output("value"), io.AnyType.Output("items", is_output_list=True)]
        return io.Schema("ProbeLoadJson", inputs=[io.String.Input("text")], outputs=outputs)

    @classmethod
    def execute(cls, text):
        value = json.loads(text)
        return io.NodeOutput(value, list(value))


class ShowJson(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema("ProbeShowJson", inputs=[io.AnyType.Input("value")], is_output_node=True)

    @classmethod
    def execute(cls, value):
        return io.NodeOutput(ui={"values": [value]})


class Probes(ComfyExtension):
    async def get_node_list(self):
        return [LoadTensor, SaveTensor, LoadJson, ShowJson]


async def comfy_entrypoint():
    return Probes()
