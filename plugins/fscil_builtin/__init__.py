"""The built-in plugins. Use them by their plugin names, because these modules are not a public interface."""
