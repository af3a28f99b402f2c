"""The scikit-learn side of the forest benchmark.

Standard input is one line of JSON, the request, and then its table as little-endian
float64. Standard output is the answer as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn  # type: ignore[import-untyped]
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN  # type: ignore[import-untyped]
from sklearn.ensemble import IsolationForest  # type: ignore[import-untyped]
from sklearn.metrics import roc_auc_score  # type: ignore[import-untyped]

Table = NDArray[np.float64]
Message = dict[str, Any]


def least_cpu_seconds(work: Callable[[], object], runs: int) -> float:
    """Return the CPU time of the fastest run."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def accuracy(request: Message, table: Table) -> Message:
    """Return the mean ROC AUC over seeds; the last column is the label."""
    rows, labels = table[:, :-1].astype(np.float32), table[:, -1]
    areas = []
    for seed in range(request["runs"]):
        forest = IsolationForest(n_estimators=100, random_state=seed).fit(rows)
        areas.append(roc_auc_score(labels, -forest.score_samples(rows)))
    return {"auc": float(np.mean(areas))}


def score(request: Message, table: Table) -> Message:
    """Time the scoring of all rows, without training or conversion."""
    rows = table.astype(np.float32)
    forest = IsolationForest(n_estimators=100, random_state=0).fit(rows)
    seconds = least_cpu_seconds(lambda: forest.score_samples(rows), request["runs"])
    return {"seconds": seconds}


def cluster(request: Message, table: Table) -> Message:
    """Time DBSCAN, and return its labels."""
    model = DBSCAN(eps=request["eps"], min_samples=request["min_points"])
    seconds = least_cpu_seconds(lambda: model.fit(table), request["runs"])
    return {"seconds": seconds, "labels": model.labels_.tolist()}


def main() -> None:
    """Answer one request."""
    request = json.loads(sys.stdin.buffer.readline())
    values = np.frombuffer(sys.stdin.buffer.read(), dtype="<f8")
    task = {"accuracy": accuracy, "score": score, "cluster": cluster}[request["task"]]
    answer = task(request, values.reshape(-1, request["columns"]).copy())
    json.dump({**answer, "version": sklearn.__version__}, sys.stdout)


if __name__ == "__main__":
    main()
