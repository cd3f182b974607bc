"""Finds a model's probabilities and its thresholds for rejection."""
