"""SAT: a clothed, textured, rigged avatar from one photo."""
