"""Run by Blender's Python: in_blender.py FILE OUT.json FRAME... writes where it puts each bone and mesh.

With --render, OUT.png is the last frame through the file's camera.
"""

import json
import sys
from pathlib import Path

import bpy
import numpy as np

path, output, *frames = (word for word in sys.argv[1:] if word != "--render")
bpy.ops.wm.read_factory_settings(use_empty=True)
if path.endswith(".glb"):
    bpy.ops.import_scene.gltf(filepath=path, disable_bone_shape=True)
else:
    bpy.ops.import_anim.bvh(filepath=path)
seen = []
for frame in frames:
    bpy.context.scene.frame_set(int(frame) + path.endswith(".bvh"))  # its BVH importer counts from 1
    graph = bpy.context.evaluated_depsgraph_get()
    things = [thing.evaluated_get(graph) for thing in sorted(bpy.context.scene.objects, key=lambda thing: thing.name)]
    meshes = [np.array([t.matrix_world @ v.co for v in t.data.vertices]) for t in things if t.type == "MESH"]
    armatures = [{b.name: list(t.matrix_world @ b.head) for b in t.pose.bones} for t in things if t.type == "ARMATURE"]
    seen.append({"armatures": armatures, "bounds": [[mesh.min(0).tolist(), mesh.max(0).tolist()] for mesh in meshes]})
Path(output).write_text(json.dumps(seen))
if "--render" in sys.argv:
    scene = bpy.context.scene
    scene.camera, scene.view_settings.view_transform = scene.objects["camera"], "Standard"
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 4, False  # needs no OpenGL
    scene.render.resolution_x, scene.render.resolution_y, scene.render.film_transparent = 320, 240, True
    scene.render.filepath = str(Path(output).with_suffix(".png"))
    bpy.ops.render.render(write_still=True)
