"""Ablation grids."""
