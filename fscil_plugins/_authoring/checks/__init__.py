"""The checks behind `fscil_plugins.testing`. Each raises `FscilError` if it finds a fault."""
