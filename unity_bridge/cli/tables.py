"""This module prints a plain table."""

from collections.abc import Callable, Sequence


def print_table(
    heading: Sequence[str], rows: Sequence[Sequence[str]], align: Callable[[str, int], str] = str.ljust
) -> None:
    """Print the rows under their heading, in aligned columns. A column with no value is left out."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(align, row, widths)).rstrip())
