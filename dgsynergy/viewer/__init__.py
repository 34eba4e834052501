"""A page on which to look at results in 3D."""
