"""Data sets, synthetic people and augmentation."""
