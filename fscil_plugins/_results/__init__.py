"""Metrics, the result of a run, and the reports that compare results."""
