"""What the source shows to be avoidable at a peak. The caller has the job's side of the evidence.

    items      what is asked about and what is answered, and `together`, which gives the edits
    variables  `unread`: values that are not read again
    gradients  `late_zero_grad`: gradients that are kept through the next forward pass
    graphs     `graph_off`: a forward pass whose graph no backward pass uses

Each gives `Spare` items. One with `edits` is proved. One without is surely not needed, and is
advice only. Of anything else nothing is said, and none raises for source that it cannot follow.

They read only source, so a frame's line may be the peak's, though the search came at another.
Work out what each item saves from its `gone`, choose those that are worth it, and pass them to
`together` for the edits to report.
"""

from gpuleak._holders.advice.peak.gradients import late_zero_grad
from gpuleak._holders.advice.peak.graphs import graph_off
from gpuleak._holders.advice.peak.items import Frame, Held, Lines, Spare, together
from gpuleak._holders.advice.peak.variables import unread

__all__ = ["Frame", "Held", "Lines", "Spare", "graph_off", "late_zero_grad", "together", "unread"]
