"""From the other shapes that choice data come in to the long one."""

from smchoice.data.reshape.ranks import explode_ranks
from smchoice.data.reshape.survey import join_design
from smchoice.data.reshape.wide import wide_to_long

__all__ = ["explode_ranks", "join_design", "wide_to_long"]
