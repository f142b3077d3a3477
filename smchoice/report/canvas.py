"""What all pictures share. matplotlib is optional, so it is imported only to draw."""

from typing import Any


def axes(ax: Any = None, size: tuple[float, float] | None = None) -> Any:
    """The caller's Axes, or else those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Pictures need matplotlib. Install it with: pip install matplotlib"
        ) from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def figure_of(ax: Any) -> Any:
    """The whole figure, even if the Axes lie in a subfigure."""
    return ax.figure.figure


def literal(label: Any) -> str:
    """A user's label as matplotlib must get it to show it unchanged.

    Text between dollar signs would be read as mathematics, and a legend skips an entry that
    starts with an underscore.
    """
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
