"""What to change, for each verdict that a holder may get. It reads a `Case`, never the heap.

    case       what the search knows of a holder, and what it gets back
    remedies   the words for each kind of holder; `pytorch` has those for what is handed to PyTorch,
               `libraries` for known libraries, `upstream` for any other, and `native` for holders
               that are inferred
    access     code that gets from the user's variables to a library's link
    program    the user's source files, parsed on demand; `cells` joins a notebook's into one
    installed  the same for libraries, and their versions
    stores     the statements that make a link; `inside` picks the one that is a library's
    comments   `# gpuleak: keep`
    tensors    edits that store less
    lifetimes  edits that free memory sooner
    host       the words for holders of host memory
    peak       what a peak need not hold, and the edits for that
    proof      whether an edit is safe
    edits      insertions into source, and the whole lines that they give

The verdict does not exist yet, so each remedy says when it applies, and the command chooses. An
edit is offered only if the source shows that it keeps the program's results, and the job has not
shown otherwise: see ../vetoes.py.
"""

from gpuleak._holders.advice.case import Advice, Case, Edit, When
from gpuleak._holders.advice.program import Program
from gpuleak._holders.advice.remedies import advise, carries_graph
from gpuleak._holders.advice.tensors import gathers

__all__ = ["Advice", "Case", "Edit", "Program", "When", "advise", "carries_graph", "gathers"]
