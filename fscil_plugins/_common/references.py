"""The spelling `FILE.py:NAME`, by which users name a plugin, a data set or a preset that is in no package."""


def is_file_reference(reference: str) -> bool:
    """Say whether a reference names a file. One that lacks its `:NAME` does too, so that it gets the right error."""
    file, _, _ = reference.rpartition(":")
    return file.endswith(".py") or reference.endswith(".py")


def name_in(reference: str) -> str:
    """Return the NAME of `FILE.py:NAME`, and any other reference as it is."""
    return reference.rpartition(":")[2] if is_file_reference(reference) else reference
