"""The HTTP interface of a saved model, and its page."""
