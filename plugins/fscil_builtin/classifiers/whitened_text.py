from .zeroshot import ZeroShot


class WhitenedText(ZeroShot):
    """To do."""
