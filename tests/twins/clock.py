"""A clock with a given step, for times that are never far from where they should be."""


def gaps(times, step):
    """The places that are missing before each sample, or -1 if its own is taken."""
    found, taken, latest = [], -1, None
    for time in times:
        position = (time - times[0]) / step
        is_next = abs(position - taken - 1) <= 0.75 and time != latest
        place = taken + 1 if is_next else round(position)
        found.append(max(place - taken - 1, -1))
        if place > taken:
            taken, latest = place, time
    return found
