"""The machinery behind `fscil_plugins.testing`."""
