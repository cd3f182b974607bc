"""Turns images into features: the precision and the runtime, compiled graphs, and the feature cache."""
