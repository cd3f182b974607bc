"""The figures of a report: curves that compare methods, and diagnostics of one method."""
