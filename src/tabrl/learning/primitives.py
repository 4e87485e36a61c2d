"""Operations that a processor does in a few instructions, defined in plain Python. ``intrinsics.py`` compiles them."""

from tabrl.arrays import Floats

FEW = 8  # actions that fit in one vector


def folded_product(a: int, b: int) -> int:
    """Return the two halves of the 128-bit product of two 64-bit numbers, combined by exclusive or."""
    high, low = divmod(int(a) * int(b), 2**64)
    return high ^ low


def top_of_few(values: Floats, first: int, count: int, changed: int, value: float) -> tuple[float, int]:
    """Return the largest of up to ``FEW`` values, with one of them ``changed``, and a bit for each that equals it."""
    own = [value if i == changed else values[first + i] for i in range(count)]
    return max(own), sum(int(each == max(own)) << i for i, each in enumerate(own))
