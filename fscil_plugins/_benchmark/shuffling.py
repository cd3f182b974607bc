"""The random draws of a split."""

import numpy as np

# One seed gives an independent stream of randomness for each of these purposes.
TEST_STREAM = 0
ORDER_STREAM = 1
SHOTS_STREAM = 2


def shuffled(values: list[int], *seed: int) -> list[int]:
    """Return the values in an order that depends on `seed` alone: a run's seed, a stream, and perhaps a label."""
    return [values[index] for index in np.random.default_rng(seed).permutation(len(values))]
