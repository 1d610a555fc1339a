"""The Markdown table, a row at a time."""

import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from benchmarks.environments import installed_versions
from benchmarks.timing import Cost
from benchmarks.workload import Margin, Pace, Target, Workload

HEADER = (
    "| workload | median time, peak memory | pz's time over theirs | target | outputs |\n"
    "|---|---|---|---|---|"
)


def row(name: str, workload: Workload, costs: Mapping[str, Cost], matched: int) -> str:
    figures = [f"{who} {_figures(cost)}" for who, cost in costs.items()]
    ran = [contender for contender in workload.contenders if contender.label in costs]
    ratios = [
        f"{other.label} {costs[ours.label].time / costs[other.label].time:.2f}"
        for ours in ran
        for other in ran
        if ours.tool == "pz" != other.tool and ours.variant == other.variant
    ]
    verdicts = [_verdict(target, costs) for target in workload.targets]
    outputs = f"{matched} agree" if matched else "not compared"
    cells = ["; ".join(parts) or "none" for parts in (figures, ratios, verdicts)]
    return f"| `{name}`: {workload.title} | {' | '.join(cells)} | {outputs} |"


def _figures(cost: Cost) -> str:
    read = f" ({cost.read:.2f} s reading)" if cost.read else ""
    return f"{cost.time:.2f} s{read}, {cost.memory / 1e6:.0f} MB"


def failed_row(name: str, error: Exception) -> str:
    return f"| `{name}` | | | | **failed**: {' '.join(str(error).split())} |"


def _verdict(target: Target | Margin | Pace, costs: Mapping[str, Cost]) -> str:
    match target:
        case Target():
            return _ratio_verdict(target, costs)
        case Margin():
            return _margin_verdict(target, costs)
        case Pace():
            return _pace_verdict(target, costs)


def _pace_verdict(pace: Pace, costs: Mapping[str, Cost]) -> str:
    if pace.subject not in costs:
        return f"{pace.subject}: not run"
    rate = pace.rows / costs[pace.subject].time
    outcome = "holds" if rate >= pace.per_second else "**missed**"
    return f"{pace.subject} {rate:,.0f} rows a second, at least {pace.per_second:,}: {outcome}"


def _ratio_verdict(target: Target, costs: Mapping[str, Cost]) -> str:
    rivals = " or ".join(target.rivals)
    if not {target.subject, *target.rivals} <= costs.keys():
        return f"{target.subject} against {rivals}: not run"
    best = min(getattr(costs[rival], target.measure) for rival in target.rivals)
    ratio = getattr(costs[target.subject], target.measure) / best
    outcome = "holds" if ratio <= target.limit else "**missed**"
    if target.limit < 1:
        speed = "reading speed" if target.measure == "read" else "speed"
        claim = f"{1 / ratio:.2f} times the {speed} of {rivals}, at least {1 / target.limit:.3g}"
    else:
        claim = f"{ratio:.2f} times the {target.measure} of {rivals}, at most {target.limit:g}"
    return f"{target.subject} {claim}: {outcome}"


def _margin_verdict(margin: Margin, costs: Mapping[str, Cost]) -> str:
    if not {margin.subject, margin.rival} <= costs.keys():
        return f"{margin.subject} against {margin.rival}: not run"
    extra = costs[margin.subject].time - costs[margin.rival].time
    outcome = "holds" if extra <= margin.seconds else "**missed**"
    claim = f"{extra:.2f} s more than {margin.rival}, at most {margin.seconds:g}"
    return f"{margin.subject} {claim}: {outcome}"


def footer(work: Path, environments: Iterable[str], runs: int) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    ours = ", ".join(f"{name} {version(name)}" for name in ("pz-dagster", "duckdb", "dagster"))
    lines = [
        f"\nMedians of {runs}. Memory is the peak resident size of the largest process.\n",
        f"- machine: {_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}",
        f"- pz: {ours}",
        *(f"- {name}: {installed_versions(work, name)}" for name in sorted(environments)),
    ]
    return "\n".join(lines)


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text(encoding="utf-8").splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
