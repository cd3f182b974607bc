"""Finds, builds, trains and exports the networks of a composition."""
