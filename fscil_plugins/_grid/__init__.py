"""Ablation grids: their files, their cells, and the executors that run the cells."""
