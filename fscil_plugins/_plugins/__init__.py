"""The kinds of plugin, how plugins are found, and how they are composed into the plugins of one run."""
