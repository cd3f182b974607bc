"""Writes and reads model files, checks them, and exports them."""
