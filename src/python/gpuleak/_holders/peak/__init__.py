"""The job's side of the evidence about a peak. `advice/peak` has the source's.

    facts      what the library knows of the peak, and what a search finds: only text and numbers
    search     one look through the heap, in the statement that reaches the peak
    variables  the references that the running frames have, and what dropping them would free
    savings    the bytes that each change would free, and the sites at which they would be gone
    modules    which class of torch.nn.Module each site is in

The command works out from those what the peak would lose.
"""

from gpuleak._holders.peak.facts import Found, Peak, Row, Saving
from gpuleak._holders.peak.modules import modules_of
from gpuleak._holders.peak.savings import savings_of
from gpuleak._holders.peak.search import search_peak

__all__ = ["Found", "Peak", "Row", "Saving", "modules_of", "savings_of", "search_peak"]
