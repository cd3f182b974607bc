"""The built-in plugins. Reach them by name: their modules are no public interface."""
