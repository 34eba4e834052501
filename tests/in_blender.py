"""Run by Blender's Python: in_blender.py FILE OUT.json FRAME... writes where it puts each bone and mesh."""

import json
import sys
from pathlib import Path

import bpy
import numpy as np

path, output, *frames = sys.argv[1:]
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
