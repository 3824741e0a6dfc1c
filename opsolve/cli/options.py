"""Reading the options that are more than one number."""

import math
from typing import Any

import click


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, count: int | None = None) -> None:
        self.count = count

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        numbers = tuple(click.FLOAT.convert(part, param, ctx) for part in value.split(","))
        if self.count not in (None, len(numbers)):
            self.fail(f"give {self.count} numbers with a comma between them", param, ctx)
        return numbers


class Amount(click.ParamType):
    """A finite number that is not negative, or one of some words."""

    name = "number"

    def __init__(self, *words: str, positive: bool = False) -> None:
        self.words, self.positive = words, positive

    def convert(self, value: Any, param: Any, ctx: Any) -> float | str:
        if value in self.words:
            return value
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf or (self.positive and not number):
            wanted = ["a number above 0" if self.positive else "a number from 0 up", *self.words]
            self.fail(f"{value!r} is not {', or '.join(wanted)}", param, ctx)
        return number


class Axis(click.ParamType):
    """An integer, or "none"."""

    name = "axis"

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        return "none" if str(value).lower() == "none" else click.INT.convert(value, param, ctx)
