"""The floor and ceiling of a signal of up to 2,048 samples, written the slow and obvious way."""

import math


def floor(samples):
    if not samples:
        return -math.inf
    low = min(samples)
    first = samples.index(low)
    returns, is_away, high = 0, False, max(samples[: first + 1])
    for y in samples[first + 1 :]:
        returns += y == low and is_away
        is_away = y != low and (is_away or y - low > (high - low) / 4)
        high = max(high, y)
    if returns >= 2:
        return low
    return 0.0 if low >= 0 and len(samples) - first > 64 else -math.inf


def limits(samples):
    return floor(samples), -floor([-y for y in samples])
