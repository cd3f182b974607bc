"""What goes with an edit of a model: the review of new photos, their marks, and undoing."""
