"""The one spelling of class names and file names."""

import unicodedata


def normal_name(name: str) -> str:
    """Return a name in Unicode's NFC form, since macOS and other systems spell accents with different code points."""
    return unicodedata.normalize("NFC", name)
