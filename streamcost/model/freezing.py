"""Freezing: the parts of a model as scoring reads them, which stand still between two steps of learning."""

from typing import TypeVar

Part = TypeVar("Part")


def frozen_copy(part: Part, **attributes: object) -> Part:
    """A shallow copy with these attributes replaced. It shares the part's tables, until that learns more.

    Replace by None whatever is large and serves only to learn, so that a trainer need not send it.
    """
    frozen = object.__new__(type(part))  # Several times as fast as copy.copy, and this runs in every step.
    frozen.__dict__ = vars(part) | attributes
    return frozen
