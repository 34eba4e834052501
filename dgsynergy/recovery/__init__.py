"""From a picture to a scene: views, refinement, and the object that `load()` returns."""
