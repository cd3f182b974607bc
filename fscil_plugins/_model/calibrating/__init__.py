"""Finds a model's probabilities and its thresholds for rejection, and keeps them as it grows."""
