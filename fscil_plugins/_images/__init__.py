"""Decoding, preprocessing and batching of images."""
