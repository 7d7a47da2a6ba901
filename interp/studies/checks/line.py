"""One line of a self-check."""

from typing import Literal, NamedTuple

REPORT = "If it fails again with the default dtype, report it with the output of `interp check --json`."


class Line(NamedTuple):
    """A `note` is something that works, but not in the best way."""

    check: str
    status: Literal["pass", "fail", "note"]
    found: str
    remedy: str = ""


def judged(check: str, passed: bool, found: str, remedy: str) -> Line:
    return Line(check, "pass", found) if passed else Line(check, "fail", found, remedy)
