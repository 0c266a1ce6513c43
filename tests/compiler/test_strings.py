import enum

import numpy as np
from support.operations import assert_each


class Side(enum.Enum):
    LEFT = "l"
    RIGHT = "r"


class Card:
    def __init__(self, rank):
        self.rank = rank

    def __str__(self):
        return f"card {self.rank}"


NUMBERS = [(0,), (1,), (7,), (-1,), (10,), (-305,), (2**63 - 1,), (-(2**63),)]


def test_strings_made_at_run_time():
    operations = [
        lambda n: (str(n), repr(n), f"<{n}>", f"{n:d}", str(np.int64(n)), str(n > 0)),
        lambda n: (str(n) == "7", "10" != str(n), str(n) < "2", str(n) in ("0", "1")),  # noqa: SIM300
        lambda n: (len(str(n)), str(n)[0], str(n)[::-1], list(str(n)), str(n)[1]),
        lambda n: ("0" in str(n), str(n).startswith(("-", "1")), str(n).endswith("07")),
        lambda n: (str(n).find("3"), str(n).index("0")),
        lambda n: (", ".join(str(n)), "".join([str(n), "é"]), "ab" * (n % 3), hash(str(n))),
        lambda n: (chr(n % 1000), ord(chr(n % 1000)), ord(str(n))),
        lambda n: (str(Card(n)), f"{Card(n)}!"),
        lambda n: (f"{n:04d} {n:b} {n:012x} {n:o}", bin(n // 2)),
        lambda n: ("{} {!r} {x:03}".format(n, "a", x=n), "%d%% %s" % (n, n > 0), "%i" % n),  # noqa: UP031
    ]
    assert_each(operations, *NUMBERS)


def test_choices_among_strings():
    operations = [
        lambda word, side: (word + "!", f"{word}-{side.name}", f"{word:>6}", str(side), repr(word)),
        lambda word, side: (word.upper(), len(word), list(word), word < side.value),
        lambda word, side: (word + word == "upup", side.value in word, word[len(word) // 2]),
        lambda word, side: (int(word), float(word)),
    ]
    words = ["up", "left", "", "12"]
    assert_each(operations, *[(word, side) for word in words for side in Side])


def test_the_rest_calls_back():
    operations = [
        lambda n: (f"{n / 3:.2f}", str(n / 3), str([n]), f"{n:>4}", "%5d" % n),  # noqa: UP031
        lambda n: (str(n).zfill(3), float(str(n)), f"a_{n}".split("_")),
        lambda n: int(str(n)),
        lambda n: int(str(n), 2),
    ]
    assert_each(operations, *NUMBERS, native=False)
