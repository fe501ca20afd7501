"""Logs in the shape that lm-evaluation-harness writes."""

import json

EARLY, LATE = "2026-01-02T03-04-05.000006", "2026-02-02T03-04-05.000006"


def write_samples(folder, task, scores, stamp=EARLY, metrics=("acc",), question="q"):
    """`scores` maps each filter to its items' scores."""
    folder.mkdir(parents=True, exist_ok=True)
    records = [
        {"doc_id": item, "resps": [], "filter": name, "metrics": list(metrics)}
        | {"doc_hash": f"{task}{question}{item}"}
        | dict.fromkeys(metrics, score)
        for name, values in scores.items()
        for item, score in enumerate(values)
    ]
    path = folder / f"samples_{task}_{stamp}.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_results(folder, model, stamp=EARLY, stem="results", **fields):
    path = folder / f"{stem}_{stamp}.json"
    path.write_text(json.dumps({"results": {}, "configs": {}, "model_name": model, **fields}))
    return path
