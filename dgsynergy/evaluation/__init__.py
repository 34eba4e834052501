"""Scoring against data sets with known truth."""
