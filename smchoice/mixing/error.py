"""How far a simulated likelihood's maximum is from the exact likelihood's."""

from typing import NamedTuple

import numpy as np

from smchoice.arrays import Array
from smchoice.estimation.constraints import Space
from smchoice.estimation.covariance import invert
from smchoice.estimation.likelihood import Evaluation
from smchoice.mixing.simulation import Simulated


class SimulationError(NamedTuple):
    """How far the draws leave a fit from that of the exact likelihood.

    Attributes
    ----------
    spread, bias : ndarray
        The estimates' standard deviation over seeds, and their expected error.
    se : ndarray
        Their standard errors.
    loglike : float
        The standard deviation of the log-likelihood over seeds.
    se_noise : float
        The largest such variation of a standard error, as a share of it.
    """

    spread: Array
    bias: Array
    se: Array
    loglike: float
    se_noise: float

    @classmethod
    def of(cls, at: Evaluation, space: Space, jacobian: Array | None = None) -> "SimulationError":
        """From how much each person's result changes if half of the draws are left out.

        With independent halves that change is distributed as the error itself. The inverse
        Hessian carries the errors of the scores over to the estimates, or with a
        ``jacobian`` to functions of them.
        """
        assert isinstance(at, Simulated)
        cov = invert(-at.hessian, space.basis).matrix
        jacobian = np.eye(len(cov)) if jacobian is None else jacobian
        loglikes = at.half_loglikeobs - at.loglikeobs
        scores = (at.half_score_obs - at.score_obs) * at.weights[:, None]
        shifts = np.einsum("ip,pq->iq", scores, cov @ jacobian.T)
        return cls(
            spread=np.sqrt(np.einsum("ip,ip->p", shifts, shifts)),
            bias=-np.einsum("i,ip->p", loglikes.clip(-1, 1), shifts),
            se=np.sqrt(np.diag(jacobian @ cov @ jacobian.T).clip(0)),
            loglike=float(np.sqrt(np.sum((at.weights * loglikes) ** 2))),
            se_noise=float(at.se_noise[~space.is_fixed].max(initial=0)),
        )

    @property
    def share(self) -> float:
        """The largest error of an estimate, bias included, over its standard error."""
        return float((np.hypot(self.spread, self.bias) / np.where(self.se, self.se, np.inf)).max())
