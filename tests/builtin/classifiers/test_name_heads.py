"""The heads that read the class names."""
