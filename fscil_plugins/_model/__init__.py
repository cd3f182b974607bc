"""Saved models that grow."""
