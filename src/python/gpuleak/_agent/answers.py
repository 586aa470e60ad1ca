"""Names the holders of all that is live, for `gpuleak why`.

The records are of a type that the judge passes over, so an answer is no part of any verdict.
"""

import _gpuleak
from gpuleak._agent import search
from gpuleak._agent.records import clean_text, describe_error, is_programs


def _write_holders() -> str:
    """Returns why they could not be named, or else an empty text."""
    live, found = search.find(_gpuleak.SCOPE_EVERYTHING)
    if not found.complete:
        return " ".join(found.blind_spots)
    search.write_held(live, found)
    return ""


def answer() -> None:
    """Call at a safe point, with no backward pass under way."""
    question = _gpuleak.begin_answer()
    problem = "The search was interrupted."
    try:
        problem = _write_holders()
    except Exception as error:  # The asker is told. It is no blind spot of the job's report.
        if is_programs(error):
            raise
        problem = f"The search failed ({describe_error(error)}). Update gpuleak."
    finally:
        _gpuleak.end_answer(question, clean_text(problem))
