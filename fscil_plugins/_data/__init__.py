"""Labelled images and features: where they come from, and how images are decoded and preprocessed."""
