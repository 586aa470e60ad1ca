"""One thin adapter per library. _agent/imports.py says how they are found and applied.

An adapter never imports its library, and keeps strings and numbers only: never an exception,
frame, result, trainer or trial.
"""
