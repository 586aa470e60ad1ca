"""Runs each program that stdin lists as a module, and prints the holders that its look() finds.

A program is `{"name": ..., "files": {path: text}}`, and its first file is the one to import.
"""

import builtins
import gc
import importlib
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import torch

import _gpuleak
from gpuleak._agent import search
from gpuleak._holders import Block, find_holders

PIECE_BYTES = 1 << 18
FIRST_AGE = 100
found, unexplained = [], []
made = {}  # The order of the pieces, by address.


def look():
    """As early in a run, with all that grows of one age. If asked, also as later, with many."""
    only_pieces = program.get("only_pieces_grow")
    search_with(lambda address: -1 if only_pieces and address not in made else 0)
    if program.get("also_late"):
        search_with(lambda address: made.get(address, len(made)) // 2)


def everything():
    return _gpuleak.blocks(_gpuleak.SCOPE_EVERYTHING)


def search_with(age_of):
    live = [each for each in everything() if (each.address, each.site) not in left]
    result = find_holders(
        [Block(each.address, each.size, FIRST_AGE + age_of(each.address)) for each in live],
        stack_of=lambda at: _gpuleak.frames_of(live[at].site),
        first_age=FIRST_AGE,
    )
    assert result.complete and not result.blind_spots, result.blind_spots
    records = [
        {**search.fields_of(holder), "bytes": sum(live[at].size for at in holder.blocks)}
        for holder in result.holders
    ]
    found.append(records)
    unexplained.append(sum(live[at].size for at in result.unexplained))


def new():
    piece = torch.ones(PIECE_BYTES // 4)
    made[piece.data_ptr()] = len(made)
    return piece


def run(program, folder):
    for name, text in program["files"].items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    sys.path[:0] = folder, os.path.join(folder, "site-packages")
    try:
        importlib.import_module(Path(next(iter(program["files"]))).stem)
    finally:
        del sys.path[:2]
        for name in program["files"]:
            vars(sys.modules.pop(Path(name).stem, None) or type(sys)("")).clear()
        gc.collect()


builtins.look, builtins.new, builtins.torch = look, new, torch
torch.optim.SGD([torch.ones(1)], 0.1)  # It imports much.
gc.collect()
gc.freeze()  # So that each collection costs only what the programs have made.
answers = {}
for program in json.load(sys.stdin):
    found.clear()
    made.clear()
    unexplained.clear()
    left = {(each.address, each.site) for each in everything()}  # By earlier programs.
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        run(program, folder)
    answers[program["name"]] = {"looks": list(found), "unexplained": list(unexplained)}
gc.unfreeze()
print(json.dumps(answers))
