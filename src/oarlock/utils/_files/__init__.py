"""Replacing files whole, together and in order, whatever fails and whoever else is writing."""

from .background import wait_for_all, write_later
from .drafts import draft_beside
from .replacing import opened_together, replace_together, replacing, settle

__all__ = [
    "draft_beside", "opened_together", "replace_together", "replacing", "settle", "wait_for_all",
    "write_later",
]  # fmt: skip
