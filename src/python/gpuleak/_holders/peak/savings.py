"""The bytes that each change would free, and the sites at which they would be gone.

It reads no heap, so it is asked again at the exit: of the final peak, and of all the source that
has been imported by then.
"""

from collections.abc import Iterator

from gpuleak._holders.advice import Program
from gpuleak._holders.advice.peak import Lines, Spare, graph_off, late_zero_grad, together, unread
from gpuleak._holders.peak.facts import Found, Graph, Name, Peak, Row, Saving, Share
from gpuleak._holders.steps import Kind, Step

# With no graph, a forward pass still has so many of its largest tensors at once.
_WORKING_TENSORS = 4
_REPEATS = 4

_Item = tuple[list[Spare], Saving]


def _is_gone(peak: Peak, row: Row, lines: Lines) -> bool:
    own = [line for file, line in peak.stack_of(row.site) if file == lines.file]
    if not lines.numbers.isdisjoint(own):
        return True
    # What runs only once may have run before the memory was made.
    last = max(lines.numbers, default=lines.first_line)
    is_outside = lines.outside and not any(lines.first_line <= line <= last for line in own)
    return is_outside and (row.site == peak.site or row.made >= row.blocks + _REPEATS)


def _at_peak(row: Row | None, share: Share) -> int:
    """How much of the peak such a share stands for. The search may have seen another batch."""
    if not row:
        return 0
    if row.blocks == share.whole_blocks == 1:
        return row.bytes
    if row.blocks == share.whole_blocks:
        scaled = row.bytes * share.bytes // share.whole
        return scaled if share.bytes == share.whole else min(share.bytes, scaled)
    return min(share.bytes, row.bytes)


def _variables(peak: Peak, found: Found, program: Program, is_late: bool) -> Iterator[_Item]:
    spares = unread(program, found.frames) if found.dropped else []
    by_name = {Name(each.frame, each.name, each.key): each for each in spares}
    for names, held_by, shares in found.dropped:
        if not by_name.keys() >= set(names):
            continue
        members = [by_name[name] for name in names]
        rows = [peak.rows[site] for site in shares if site in peak.rows]
        # Unless it was made once and for all, a graph may have it too by the backward pass.
        is_known = found.is_before_pass or all(
            row.made <= shares[row.site].whole_blocks for row in rows
        )
        sites = [
            row.site
            for row in peak.rows.values()
            if (is_known or not row.is_backward)
            and all(_is_gone(peak, row, m.gone) for m in members)
        ]
        size = sum(_at_peak(row, shares[row.site]) for row in rows)
        if is_known or not is_late:
            yield members, Saving(members[0], held_by, size, sites, False)


def _gradients(peak: Peak, found: Found, program: Program) -> Iterator[_Item]:
    is_notable = peak.is_notable(max(peak.cleared, found.gradients))
    for spare in late_zero_grad(program, found.frames) if is_notable else ():
        size = peak.cleared if spare.edits else max(peak.cleared, found.gradients)
        sites = [row.site for row in peak.rows.values() if _is_gone(peak, row, spare.gone)]
        yield [spare], Saving(spare, [Step("gradients", Kind.UNNAMED)], size, sites, False)


def _unused_bytes(peak: Peak, graph: Graph) -> int:
    rows = [peak.rows[site] for site in graph.shares if site in peak.rows]
    if graph.was_used or any(row.freed_in_pass for row in rows):
        return 0
    rows = [row for row in rows if row.blocks]
    size = sum(r.bytes * graph.shares[r.site].bytes // graph.shares[r.site].whole for r in rows)
    each = [row.bytes // row.blocks for row in rows]
    return size - min(sum(each), _WORKING_TENSORS * max(each, default=0))


def _graphs(peak: Peak, found: Found, program: Program, is_last: bool) -> Iterator[_Item]:
    for graph in found.graphs:
        size = _unused_bytes(peak, graph)
        spare = graph_off(program, graph.stack) if peak.is_notable(size) else None
        # Without a proof, only the whole job can show that no backward pass comes.
        if not spare or not (spare.edits or (is_last and graph.has_witness)):
            continue
        # A graph that is there at the peak has been there since its statement.
        gone = spare.gone
        later = [line for file, line in peak.stack_of(peak.site) if file == gone.file]
        outer = [line for file, line in graph.stack[spare.frame :] if file == gone.file]
        spans = zip(reversed(outer), reversed(later), strict=False)
        start, end = next(((a, b) for a, b in spans if a != b), (0, 0))
        gone = gone._replace(numbers=gone.numbers | set(range(start, end + 1)) | {end})
        sites = [row.site for row in peak.rows.values() if _is_gone(peak, row, gone)]
        held_by = graph.held_by or [Step("autograd graph", Kind.UNNAMED)]
        yield [spare], Saving(spare, held_by, size, sites, True)


def savings_of(peak: Peak, found: Found, *, is_last: bool, is_late: bool) -> list[Saving]:
    """`is_late` says that the search came only at the exit."""
    program = Program()
    items = [
        *_graphs(peak, found, program, is_last),
        *_variables(peak, found, program, is_late),
        *_gradients(peak, found, program),
    ]
    items = sorted((i for i in items if peak.is_notable(i[1].bytes)), key=lambda i: -i[1].bytes)
    edits = iter(together([spare for members, _ in items for spare in members]))
    savings = []
    for members, saving in items:
        own = [next(edits) for _ in members]
        merged = tuple(dict.fromkeys(edit for each in own for edit in each)) if all(own) else ()
        advice = " ".join(dict.fromkeys(each.advice for each in members))
        savings.append(saving._replace(spare=saving.spare._replace(edits=merged, advice=advice)))
    return savings
