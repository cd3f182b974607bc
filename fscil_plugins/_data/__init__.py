"""Data sets as tables of items, and their division into sessions."""
