"""Losses, training stages and metrics."""
