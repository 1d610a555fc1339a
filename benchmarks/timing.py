"""Runs contenders in turn, as whole processes."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.environments import PYTHON, process_environment
from benchmarks.workload import BenchmarkError, Command, Contender

_STOPWATCH = Path(__file__).with_name("stopwatch.py")


@dataclass(frozen=True)
class Cost:
    time: float
    """Wall seconds."""
    memory: float
    """Peak resident bytes of the largest process."""
    read: float = 0
    """The part of `time` that went to the source, if the contender tells."""


def median_costs(contenders: Sequence[Contender], runs: int, warm_up: bool) -> dict[str, Cost]:
    for contender in contenders:
        _reset(contender)
        _execute(contender, contender.setup)
        if warm_up:
            _run(contender)
    # Taking turns spreads any drift in the machine's speed over all of them.
    rounds = [{c.label: _run(c) for c in contenders} for _ in range(runs)]
    return {label: _median([each[label] for each in rounds]) for label in rounds[0]}


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        time=median(cost.time for cost in costs),
        memory=median(cost.memory for cost in costs),
        read=median(cost.read for cost in costs),
    )


def _run(contender: Contender) -> Cost:
    _reset(contender)
    _execute(contender, contender.before)
    costs = _execute(contender, contender.commands)
    _execute(contender, contender.after)
    return Cost(
        time=sum(cost.time for cost in costs),
        memory=max(cost.memory for cost in costs),
        read=contender.read_time() if contender.read_time else 0,
    )


def _reset(contender: Contender) -> None:
    removed = contender.scratch if contender.keeps_out else ["out", *contender.scratch]
    for name in removed:
        path = contender.folder / name
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    (contender.folder / "out").mkdir(parents=True, exist_ok=True)


def _execute(contender: Contender, commands: Sequence[Command]) -> list[Cost]:
    log = contender.folder.with_name(f"{contender.folder.name}.log")
    costs = []
    for command in commands:
        with log.open("ab") as output:
            done = subprocess.run(
                [PYTHON, "-I", "-S", _STOPWATCH, *command],
                cwd=contender.folder,
                env=process_environment() | dict(contender.env),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=output,
            )
        if done.returncode:
            raise BenchmarkError(f"{contender.label} exited with {done.returncode}; see {log}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return costs
