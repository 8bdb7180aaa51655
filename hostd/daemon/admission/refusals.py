"""Turning the planner's reasons into errors."""

from hostd.core.claims import Claim
from hostd.core.ledger import Ledger
from hostd.core.reasons import Reason
from hostd.errors import HostdError, NeverFitsError, NotAdmittedError
from hostd.planner.placement import placements


def refusal(reason: Reason) -> HostdError:
    return (NeverFitsError if reason.is_final else NotAdmittedError)(str(reason), reason.describe())


def refuse_the_impossible(claim: Claim, ledger: Ledger) -> None:
    options = placements(claim, ledger)
    if isinstance(options, Reason) and options.is_final:
        raise refusal(options)
