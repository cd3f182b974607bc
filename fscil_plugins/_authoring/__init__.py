"""Tools for the authors of plugins: the catalogue of what is installed, the scaffold, and the contract checks."""
