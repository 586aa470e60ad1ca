"""Keeps a process alive for each subject and has them take turns, so that all meet the same noise.

A worker prints "ready", then reads the name of a workload from each line of stdin and answers
with "seconds N". A process differs from its twin by its memory layout, often by more than the
cost being measured. So a sample is one whole process's median, and each subject has many.
"""

import os
import random
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field

Samples = dict[str, list[float]]


@dataclass
class Subject:
    name: str
    command: Sequence[str]
    copies: int  # Alive at once.
    env: dict[str, str] = field(default_factory=dict)


class _Worker:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.process = subprocess.Popen(
            subject.command,
            env={**os.environ, **subject.env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def read(self, word: str) -> str:
        assert self.process.stdout
        others = []
        for line in self.process.stdout:
            if line.startswith(word):
                return line.removeprefix(word)
            others.append(line)
        raise SystemExit(f"bench: {self.subject.name} ended early:\n{''.join(others)}")

    def time(self, workload: str) -> float:
        print(workload, file=self.process.stdin, flush=True)
        return float(self.read("seconds"))

    def confine(self, cores: set[int]) -> None:
        """Cores differ too, so all workers share the same few."""
        for thread in os.listdir(f"/proc/{self.read('ready').strip()}/task"):
            os.sched_setaffinity(int(thread), cores)


def take_turns(
    subjects: Sequence[Subject],
    workloads: Sequence[str],
    *,
    rounds: int,
    generations: int,
    cores: int = 1,
) -> dict[str, Samples]:
    """{workload: {subject: each process's median, in seconds}}"""
    samples: dict[str, Samples] = {name: {s.name: [] for s in subjects} for name in workloads}
    order = random.Random(0)
    for _ in range(generations):
        workers = [_Worker(subject) for subject in subjects for _ in range(subject.copies)]
        try:
            for worker in workers:
                worker.confine(set(sorted(os.sched_getaffinity(0))[-cores:]))
            for workload in workloads:
                times: dict[_Worker, list[float]] = {worker: [] for worker in workers}
                for _ in range(rounds):
                    for worker in order.sample(workers, len(workers)):
                        times[worker].append(worker.time(workload))
                for worker, seconds in times.items():
                    samples[workload][worker.subject.name].append(statistics.median(seconds))
        finally:
            for worker in workers:
                assert worker.process.stdin
                worker.process.stdin.close()
            for worker in workers:
                worker.process.wait()
    return samples
