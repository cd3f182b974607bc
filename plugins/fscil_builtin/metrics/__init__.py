"""The built-in metrics, which add figures to results."""
