"""A model's utility, from its design and its keywords."""

from collections.abc import Iterable
from typing import Any

from smchoice.data.formula import Design
from smchoice.utility.base import Utility
from smchoice.utility.ordered import Ordered
from smchoice.utility.terms import Curved, Offset, PersonScale, Scaled
from smchoice.utility.wtp_space import WtpSpace


def compose(
    core: type[Utility],
    design: Design,
    wtp_space: str | None = None,
    random_scale: bool = False,
    ordered: Iterable[str] = (),
) -> Utility:
    """From the inside out. Offsets stay outside WTP space, so that it is the same model."""
    utility = core(design)
    if design.parameters:
        utility = Curved(utility)
    if levelled := [term for term in ordered if design.factors[term].levels]:
        utility = Ordered(utility, levelled)
    if wtp_space is not None:
        utility = WtpSpace(utility, wtp_space)
    if design.offsets:
        utility = Offset(utility)
    if design.scale:
        utility = Scaled(utility)
    return PersonScale(utility) if random_scale and "scale" not in utility.names else utility


def names_the_scale(random: Any) -> bool:
    """Whether the keyword ``random=`` lists "scale"."""
    return "scale" in (
        random if isinstance(random, Iterable) and not isinstance(random, str) else [random]
    )
