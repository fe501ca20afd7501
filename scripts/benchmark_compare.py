"""Time `evalplan compare` as a whole process, beside `evalci compare` where that is given.

    python -m venv /tmp/evalci && /tmp/evalci/bin/pip install evalci==0.1.0
    python scripts/benchmark_compare.py --evalci /tmp/evalci/bin/evalci

Exits with 1 if a target is missed. It imports only the standard library, because a child's peak
memory starts from its parent's.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ITEMS = 14_042
RESAMPLES = "10000"
EVALPLAN = str(Path(sys.executable).with_name("evalplan"))


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def run_once(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6)


def measure(commands: dict[str, list[str]], repeats: int) -> list[Cost]:
    """Median costs. The commands take turns, so that a busy spell slows them alike."""
    rounds = [[run_once(command) for command in commands.values()] for _ in range(repeats)]
    costs = [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]
    for name, cost in zip(commands, costs, strict=True):
        print(f"{name:<42}{cost.wall:6.2f} s wall{cost.cpu:7.2f} s CPU{cost.megabytes:7.0f} MB")
    return costs


def write_pair(folder: Path, kind: str, items: int) -> list[str]:
    rng = random.Random(items)
    ease = [rng.random() for _ in range(items)]
    paths = []
    for model, skill in [("a", 0.71), ("b", 0.70)]:
        paths.append(folder / f"{model}-{kind}-{items}.csv")
        with paths[-1].open("w") as file:
            file.write("item_id,score\n")
            for item, level in enumerate(ease):
                draw = level if rng.random() < 0.7 else rng.random()
                score = int(draw < skill) if kind == "binary" else draw * skill + rng.random() / 4
                file.write(f"{item},{score}\n")
    return list(map(str, paths))


def benchmark_pair(folder: Path, kind: str, evalci: str | None, repeats: int) -> dict[str, bool]:
    small, large = write_pair(folder, kind, ITEMS), write_pair(folder, kind, 10 * ITEMS)
    ours = [EVALPLAN, "compare", "--permutations", RESAMPLES, "--bootstraps", RESAMPLES]
    commands = {
        f"evalplan, {ITEMS:,} {kind} scores": [*ours, *small],
        f"evalplan, {10 * ITEMS:,} {kind} scores": [*ours, *large],
    }
    if evalci:
        theirs = [evalci, "compare", *small, "--n-resamples", RESAMPLES]
        commands[f"evalci, {ITEMS:,} {kind} scores"] = theirs
    one, ten, *others = measure(commands, repeats)
    growth = ten.wall / one.wall
    targets = {
        f"{kind}: under 300 MB": one.megabytes < 300,
        f"{kind}: ten times the items take {growth:.1f} times as long": growth <= 10,
    }
    for other in others:
        speed = (
            f"{other.wall / one.wall:.1f} times faster than evalci ({other.cpu / one.cpu:.1f} CPU)"
        )
        targets[f"{kind}: {speed}"] = other.wall >= 3 * one.wall
    return targets


def main() -> int:
    cases = ["binary", "continuous"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--evalci", help="the evalci program to run side by side")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options = parser.parse_args()
    targets = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            targets |= benchmark_pair(Path(folder), case, options.evalci, options.repeats)
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
