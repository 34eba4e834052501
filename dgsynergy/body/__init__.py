"""The body: its model file, skinning, joint sets and conversion between bodies."""
