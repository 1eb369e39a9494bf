"""Checkpoints that the ranks write together, and that any number of ranks can read."""

from .load_state_dict import load_merged_state_dict, load_state_dict
from .save_state_dict import save_state_dict

__all__ = ["load_merged_state_dict", "load_state_dict", "save_state_dict"]
