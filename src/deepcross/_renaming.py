"""The name of an input column whose own name an output has taken."""

from collections.abc import Container


def input_name(column: str, *, taken: Container[str], others: Container[str] = ()) -> str:
    """The column's name, with "input_" before it until it is neither `taken` nor another's.

    >>> columns = ["ad", "probability", "input_probability"]
    >>> [input_name(column, taken=["probability"], others=columns) for column in columns]
    ['ad', 'input_input_probability', 'input_probability']
    """
    name = column
    while name in taken or (name != column and name in others):
        name = f"input_{name}"
    return name
