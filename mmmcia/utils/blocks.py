"""Working through an array a part at a time."""


def blocks(count: int, size: int) -> list[slice]:
    """Slices that cover ``count`` items, ``size`` at a time. The last may reach past the end."""
    return [slice(start, start + size) for start in range(0, count, size)]
