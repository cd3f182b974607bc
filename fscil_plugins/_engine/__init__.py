"""Runs a composition: trains its backbones, encodes images once, and takes its classifiers through the sessions."""
