"""What every other package needs: errors, files, tensors, terminal output, options and the settings of a run."""
