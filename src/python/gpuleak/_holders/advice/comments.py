"""`# gpuleak: keep REASON`. The search reads it, so a journal is judged alike on any machine."""

import ast
import io
import re
import tokenize
from contextlib import suppress

from gpuleak import _heap
from gpuleak._holders.advice.program import Source

_KEEP = re.compile(r"#\s*gpuleak\s*:\s*keep(?![\w-])[\s:]*(.*)")
_LONGEST_REASON = 400


def keep_reason(source: Source, node: ast.stmt | ast.expr) -> str | None:
    """From any line of the node itself, and not of a block under it. None if there is no comment.

    Empty if it has no reason, or has a cap, which only a suppression file can enforce.
    """
    body = getattr(node, "body", None)
    last = node.end_lineno or node.lineno
    if isinstance(body, list):
        heads = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt)]
        ends = (getattr(each, "end_lineno", 0) for head in heads for each in ast.walk(head))
        last = max([node.lineno, *(end for end in ends if end <= body[0].lineno)])
    if not any(map(_KEEP.search, source.text.split("\n")[node.lineno - 1 : last])):
        return None
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
            if token.start[0] > last:
                break
            is_here = token.type == tokenize.COMMENT and token.start[0] >= node.lineno
            if is_here and (found := _KEEP.search(token.string)):
                reason = re.split(r"(?:^|\s)#\s", found[1])[0].strip()  # Another tool's may follow.
                is_valid = re.search(r"\w", reason) and not re.search(r"(?i)\bmax\s*=\s*\d", reason)
                return _shown(reason)[:_LONGEST_REASON] if is_valid else ""
    return None


def _shown(reason: str) -> str:
    return _heap.hide_secrets(_heap.hide_secrets_in_code(f"#{reason}")[1:]).strip()
