"""The one renderer. It needs no display, OpenGL or compiler."""
