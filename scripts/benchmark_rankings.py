"""Time `evalplan leaderboard` and `evalplan arena` as whole processes, beside their yardsticks.

    python -m venv /tmp/evalica && /tmp/evalica/bin/pip install evalica==0.4.2
    python scripts/benchmark_rankings.py --evalica /tmp/evalica/bin/python --votes COUNTS.csv.gz

Without --votes, the 1.67 million votes are simulated too. Exits with 1 if a target is missed.
"""

import argparse
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark_compare import EVALPLAN, ITEMS, measure

MODELS = 395
BOOTSTRAPS = 500
# Both sides time just their call, on votes that are in memory: start-up is not a bootstrap's cost.
TIMED = """
import sys, time, pandas
votes = pandas.read_csv(sys.argv[1])
{setup}
wall, cpu = time.perf_counter(), time.process_time()
{call}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
ARENA = TIMED.format(
    setup="from evalplan import arena", call=f"arena(votes, bootstraps={BOOTSTRAPS})"
)
EVALICA = TIMED.format(
    setup="from evalica import Winner, bootstrap, bradley_terry\n"
    "sides = {'model_a': Winner.X, 'model_b': Winner.Y, 'tie': Winner.Draw}\n"
    "winners = [sides[winner] for winner in votes.winner]",
    call="bootstrap(bradley_terry, votes.model_a, votes.model_b, winners, "
    f"n_resamples={BOOTSTRAPS}, bootstrap_method='percentile', random_state=0)",
)


def write_scores(path: Path) -> str:
    rng = random.Random(0)
    ease = [rng.random() for _ in range(ITEMS)]
    with path.open("w") as file:
        file.write("model,item_id,score\n")
        for model in range(MODELS):
            skill = rng.uniform(0.25, 0.85)
            draws = (level if rng.random() < 0.7 else rng.random() for level in ease)
            file.writelines(
                f"model-{model},mmlu/{item},{int(draw < skill)}\n"
                for item, draw in enumerate(draws)
            )
    return str(path)


def write_votes(path: Path, models: int, votes: int) -> str:
    rng = random.Random(votes)
    strengths = [rng.gauss(0, 0.7) for _ in range(models)]
    with path.open("w") as file:
        file.write("model_a,model_b,winner\n")
        for _ in range(votes):
            a, b = rng.sample(range(models), 2)
            a_wins = rng.random() < 1 / (1 + math.exp(strengths[b] - strengths[a]))
            winner = "tie" if rng.random() < 0.3 else "model_a" if a_wins else "model_b"
            file.write(f"model-{a},model-{b},{winner}\n")
    return str(path)


def benchmark_leaderboard(folder: Path, repeats: int) -> dict[str, bool]:
    table = write_scores(folder / "scores.csv")
    ours = [EVALPLAN, "leaderboard", table, "--all-pairs"]
    read = "import sys, pandas; pandas.read_csv(sys.argv[1])"
    outputs = {"--json": [], "--csv": [str(folder / "pairs.csv")]}
    bare, *costs = measure(
        {"pandas, only reading the table": [sys.executable, "-c", read, table]}
        | {f"leaderboard --all-pairs {flag}": [*ours, flag, *to] for flag, to in outputs.items()},
        repeats,
    )
    targets = {}
    for flag, cost in zip(outputs, costs, strict=True):
        ratio = f"{cost.wall / bare.wall:.1f} times a bare read ({cost.cpu / bare.cpu:.1f} CPU)"
        targets[f"leaderboard {flag}: {ratio}"] = cost.wall <= 6 * bare.wall
        targets[f"leaderboard {flag}: under 1.5 GB"] = cost.megabytes < 1500
    return targets


def time_call(python: str, script: str, votes: str) -> tuple[float, ...]:
    """The call's wall and CPU time, and the whole process's wall time."""
    start = time.perf_counter()
    printed = subprocess.check_output([python, "-c", script, votes])
    return *map(float, printed.split()), time.perf_counter() - start


def benchmark_bootstrap(folder: Path, evalica: str | None, repeats: int) -> dict[str, bool]:
    votes = write_votes(folder / "votes.csv", 55, 55_000)
    sides = {"arena": (sys.executable, ARENA)} | (
        {"evalica": (evalica, EVALICA)} if evalica else {}
    )
    rounds = [[time_call(*side, votes) for side in sides.values()] for _ in range(repeats)]
    costs = [
        list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]
    for side, (wall, cpu, whole) in zip(sides, costs, strict=True):
        name = f"{side}, 55,000 votes, {BOOTSTRAPS} bootstraps"
        print(f"{name:<42}{wall:6.2f} s wall{cpu:7.2f} s CPU{whole:7.2f} s with start-up")
    if not evalica:
        return {}
    wall, cpu, whole = (theirs / ours for ours, theirs in zip(*costs, strict=True))
    speed = f"{wall:.1f} times faster than evalica ({cpu:.1f} CPU, {whole:.1f} with start-up)"
    return {f"arena's bootstraps: {speed}": wall >= 10}


def benchmark_large_arena(folder: Path, counts: str | None, repeats: int) -> dict[str, bool]:
    files = {"1,670,250 simulated rows": write_votes(folder / "many.csv", 129, 1_670_250)}
    files |= {"the --votes file": counts} if counts else {}
    commands = {
        f"arena, {name}": [EVALPLAN, "arena", path, "--json"] for name, path in files.items()
    }
    costs = zip(commands, measure(commands, repeats), strict=True)
    return {f"{name}: under 10 s": cost.wall < 10 for name, cost in costs}


def main() -> int:
    cases = ["leaderboard", "bootstrap", "large-arena"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--evalica", help="a Python that has evalica, to run side by side")
    parser.add_argument("--votes", help="Chatbot Arena's 1.67 million votes")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options = parser.parse_args()
    targets = {}
    with tempfile.TemporaryDirectory() as folder:
        if "leaderboard" in options.cases:
            targets |= benchmark_leaderboard(Path(folder), options.repeats)
        if "bootstrap" in options.cases:
            targets |= benchmark_bootstrap(Path(folder), options.evalica, options.repeats)
        if "large-arena" in options.cases:
            targets |= benchmark_large_arena(Path(folder), options.votes, options.repeats)
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
