"""Saved models, which learn new classes without the old images."""
