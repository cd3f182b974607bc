"""Label tables: their formats, what their columns mean, and where their photos are."""
