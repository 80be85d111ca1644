"""The spellings of the numbers in a range."""

import json
import math
from fractions import Fraction
from functools import lru_cache

from tercet.constraints.rules import either, json_block, literal
from tercet.constraints.schema.shapes import Bound, Number, exact

MOST_DIGITS = 40
"""On each side of the point. Without a limit a model could write digits for ever."""

_LARGEST = Fraction(10**MOST_DIGITS - 1)
_EXPONENTS = range(-99, 100)
_NOT_ZERO = "/[0.]*[1-9][0-9.]*/"
_MOST_LISTED = 512
_LARGEST_EXACT_FLOAT = 2**53
_FINEST_FREE_STEP = 6
_LARGEST_FREE_STEP = 2**31


class AwkwardStepError(Exception):
    """The multiples of a step have no grammar."""


def decimal(number: Fraction) -> str:
    """`number`, which has a finite decimal expansion, with no exponent and no trailing zero."""
    places = _places(number)
    digits = str(abs(number.numerator) * 10**places // number.denominator).zfill(places + 1)
    whole, fraction = digits[: len(digits) - places], digits[len(digits) - places :]
    return f"{'-' if number < 0 else ''}{whole}{'.' if fraction else ''}{fraction}"


# Nearly all schemas share the same few ranges.
@lru_cache(maxsize=128)
def ends(shape: Number) -> tuple[Fraction, Fraction]:
    """The least and greatest values that can be written; the shape is empty if they cross."""
    step = shape.step or Fraction(1, 10**MOST_DIGITS)
    low = _least_multiple(shape.low, step)
    return low, -_least_multiple(Bound(-shape.high.value, -shape.high.nudge), step)


@lru_cache(maxsize=128)
def number_terminal(shape: Number) -> str | None:
    """The body of a terminal for a shape that is not empty, or None if it needs `multiples`."""
    low, high = ends(shape)
    places = MOST_DIGITS if shape.step is None else _places(shape.step)
    if shape.step in (None, Fraction(1, 10**places)) and places <= MOST_DIGITS:
        unit = Fraction(1, 10**places)
        signs = [("", max(low, Fraction(0)), high), ('"-" ', max(-high, unit), -low)]
        return " | ".join(
            f"{sign}({_unsigned(least, most, places, scientific=shape.step is None)})"
            for sign, least, most in signs
            if least <= most
        )
    assert shape.step
    count = int((high - low) / shape.step) + 1
    if count <= _MOST_LISTED:
        values = (low + index * shape.step for index in range(count))
        return either(literal(text) for value in values for text in _padded(value, places))
    return None


def multiples(shape: Number) -> list[str]:
    """Expressions for a wide range of multiples, which only llguidance's own rule can check."""
    assert shape.step
    places = _places(shape.step)
    if places > _FINEST_FREE_STEP or shape.step * 10**places >= _LARGEST_FREE_STEP:
        raise AwkwardStepError
    # It holds bounds as doubles, so the range is cut to what they hold exactly.
    reach = Fraction(_LARGEST_EXACT_FLOAT // 10 ** (places + 1))
    low, high = ends(shape)
    low, high = ends(Number(Bound(max(low, -reach)), Bound(min(high, reach)), shape.step))
    if low > high:
        raise AwkwardStepError
    numbers = {"minimum": low, "maximum": high, "multipleOf": shape.step}
    schema = {keyword: json.loads(decimal(number)) for keyword, number in numbers.items()}
    # It also misses a value whose digits begin those of a bound, as 5.8 does those of 5.87.
    cut = [Fraction(int(end * 10**n), 10**n) for end in (low, high) for n in range(places)]
    missed = [value for value in cut if low <= value <= high and not value % shape.step]
    block = json_block(schema | {"type": "number" if places else "integer"})
    return [block, *(literal(decimal(value)) for value in missed)]


def _places(number: Fraction) -> int:
    twos = (number.denominator & -number.denominator).bit_length() - 1
    return max(twos, round(math.log(number.denominator >> twos, 5)))


def _padded(number: Fraction, places: int) -> list[str]:
    """The number with each count of decimals up to `places`: 2, 2.0 and 2.00."""
    text, own = decimal(number), _places(number)
    point = "" if own else "."
    return [text, *(text + point + "0" * zeros for zeros in range(1, places - own + 1))]


def _least_multiple(bound: Bound, step: Fraction) -> Fraction:
    if bound.value < -_LARGEST:
        return math.ceil(-_LARGEST / step) * step
    value = Fraction(min(bound.value, _LARGEST + 1))
    if not bound.nudge:
        return math.ceil(value / step) * step
    above = (math.floor(value / step) + 1) * step
    if step.denominator > 1:
        # A reader holds it as a double, which must not round to the bound itself.
        above = max(above, math.ceil(exact(math.nextafter(value, math.inf)) / step) * step)
    return above


def _unsigned(least: Fraction, most: Fraction, places: int, *, scientific: bool) -> str:
    fraction = _any_fraction(places)
    smallest = Fraction(1, 10**places)
    plain = _at_most(most, places)
    if least:
        plain += f" & {_NOT_ZERO if least == smallest else _at_least(least)}"
    if not scientific:
        return plain
    # With an exponent, only those powers of ten whose whole decade is in the range.
    first = _EXPONENTS[0] if least <= smallest else _decade(least - smallest) + 1
    last = _EXPONENTS[-1] if most >= _LARGEST else _decade(most + smallest) - 1
    if first > last or most == 0:
        return plain
    return rf"{plain} | /[1-9]{fraction}[eE]({_exponents(first, last)})/"


def _decade(number: Fraction) -> int:
    """The exponent of the greatest power of ten that is not above `number`."""
    return len(str(int(number * 10**MOST_DIGITS))) - 1 - MOST_DIGITS


def _exponents(first: int, last: int) -> str:
    if range(first, last + 1) == _EXPONENTS:
        return "[+-]?[0-9]{1,2}"  # The usual case, which compiles much faster than a list.
    forms = []
    for sign, least, most in (("-", max(-last, 1), -first), (r"\+?", max(first, 0), last)):
        for tens in range(least // 10, most // 10 + 1) if least <= most else ():
            units = f"[{max(least - 10 * tens, 0)}-{min(most - 10 * tens, 9)}]"
            forms.append(f"{sign}{tens or '0?'}{units}")
    return "|".join(forms)


def _any_fraction(places: int) -> str:
    return rf"(\.[0-9]{{1,{places}}})?" if places else ""


def _at_most(bound: Fraction, places: int) -> str:
    """A regex for the unsigned decimals with up to `places` places that are `bound` or less."""
    any_fraction = _any_fraction(places)
    if bound >= _LARGEST:
        return f"/(0|[1-9][0-9]{{0,{MOST_DIGITS - 1}}}){any_fraction}/"
    whole, _, fraction = decimal(bound).partition(".")
    regex = f"0{{1,{places - len(fraction)}}}" if places > len(fraction) else ""
    for index, digit in reversed(list(enumerate(map(int, fraction)))):
        smaller = f"|[0-{digit - 1}][0-9]{{0,{places - index - 1}}}" if digit else ""
        regex = f"{digit}({regex})?{smaller}"
    regex = rf"(\.({regex}))?" if places else ""
    for index, digit in reversed(list(enumerate(map(int, whole)))):
        lowest = int(index == 0 and len(whole) > 1)
        smaller = f"|[{lowest}-{digit - 1}][0-9]{{{len(whole) - index - 1}}}{any_fraction}"
        regex = f"({digit}{regex}{smaller if digit > lowest else ''})"
    shorter = f"|(0|[1-9][0-9]{{0,{len(whole) - 2}}}){any_fraction}" if len(whole) > 1 else ""
    return f"/{regex}{shorter}/"


def _at_least(bound: Fraction) -> str:
    """A regex that tells which well-formed unsigned decimals are `bound` or more."""
    whole, _, fraction = decimal(bound).partition(".")
    digits = whole + (f".{fraction}" if fraction else "")
    any_fraction = r"(\.[0-9]*)?"
    regex = "[0-9]*" if fraction else any_fraction
    for index in reversed(range(len(digits))):
        digit = digits[index]
        if digit in ".9":
            regex = f"[{digit}]{regex}"
        else:
            left = len(whole) - index - 1
            rest = f"[0-9]{{{left}}}{any_fraction}" if left >= 0 else "[0-9]*"
            regex = f"({digit}{regex}|[{int(digit) + 1}-9]{rest})"
    return f"/[0-9]{{{len(whole) + 1},}}{any_fraction}|{regex}/"
