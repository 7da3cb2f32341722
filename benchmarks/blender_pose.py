"""Runs inside Blender, for rigged_glb.py: imports a GLB, and renders its animation's first frame.

blender --background --python blender_pose.py -- JOB.json
"""

import json
import math
import sys
from pathlib import Path

import bpy
import numpy

vars(numpy).setdefault("bool", bool)  # Blender 3.4's importer is older than Debian's numpy

job = json.loads(Path(sys.argv[-1]).read_text())
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.import_scene.gltf(filepath=job["glb"])
scene = bpy.context.scene
scene.frame_set(0)
for material in bpy.data.materials:  # the photo's light is in the texture already
    nodes = {node.type: node for node in material.node_tree.nodes}
    material.node_tree.links.new(nodes["TEX_IMAGE"].outputs[0], nodes["OUTPUT_MATERIAL"].inputs[0])
if job["rest"]:
    bpy.data.armatures[0].pose_position = "REST"

(width, height), (x, y, z) = job["size"], job["camera"]
bpy.ops.object.camera_add(location=(x, -z, y), rotation=(math.pi / 2, 0, 0))
scene.camera = bpy.context.object
lens, side = scene.camera.data, max(width, height)
lens.lens = job["focal_px"] * lens.sensor_width / side
lens.shift_x = (width / 2 - job["centre_px"][0]) / side
lens.shift_y = (job["centre_px"][1] - height / 2) / side
scene.render.engine, scene.render.film_transparent = "CYCLES", True
scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.filter_width = 4, False, 1.0
scene.view_settings.view_transform = "Standard"
scene.render.resolution_x, scene.render.resolution_y = width, height
scene.render.threads_mode, scene.render.threads = "FIXED", 1
scene.render.filepath = job["picture"]
bpy.ops.render.render(write_still=True)
