"""A logistic regression, standing in for a real trainer and a real server.

model.py train      fits build/data; writes build/model, build/encoders and build/eval.json
model.py score DIR  scores one customer with the bundle that is served in DIR
"""

import csv
import json
import math
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

Row = dict[str, str]
BUILD = Path("build")


def read(path: Path) -> Any:
    return json.loads(path.read_text())


def write(path: Path, document: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def rows(name: str) -> list[Row]:
    return list(csv.DictReader((BUILD / "data" / name).read_text().splitlines()))


def features(row: Row, plans: list[str]) -> list[float]:
    return [int(row["idle_days"]) / 30, int(row["tickets"]) / 3, *(float(row["plan"] == plan) for plan in plans)]


def predict(weights: list[float], values: list[float]) -> float:
    return 1 / (1 + math.exp(-sum(w * x for w, x in zip(weights, values))))


def fit(training: list[Row], plans: list[str], config: dict[str, Any]) -> list[float]:
    rng, weights = random.Random(config["seed"]), [0.0] * (2 + len(plans))
    for _ in range(config["epochs"]):
        for row in sorted(training, key=lambda _: rng.random()):
            values = features(row, plans)
            step = config["learning_rate"] * (int(row["churned"]) - predict(weights, values))
            weights = [w + step * x for w, x in zip(weights, values)]
    return [round(w, 6) for w in weights]


def area_under_curve(test: list[Row], plans: list[str], weights: list[float]) -> float:
    stayed, left = (
        [predict(weights, features(row, plans)) for row in test if row["churned"] == label] for label in "01"
    )
    return sum((a > b) + (a == b) / 2 for a in left for b in stayed) / (len(left) * len(stayed))


def train() -> None:
    training, test = rows("train.csv"), rows("test.csv")
    plans = sorted({row["plan"] for row in training})
    weights = fit(training, plans, read(Path("run.json")))
    write(BUILD / "model/weights.json", weights)
    write(BUILD / "encoders/plan.json", plans)

    auc = round(area_under_curve(test, plans, weights), 4)
    checkpoint = subprocess.check_output(["provgate", "fingerprint", BUILD / "model"], text=True).strip()
    write(BUILD / "eval.json", {
        "checkpoint_fingerprint": checkpoint,
        "dataset_fingerprint": read(BUILD / "manifest.json")["fingerprint"],
        "metrics": {"auc": auc},
        "gates": [
            {"name": "auc", "severity": "blocking", "passed": auc >= 0.75},
            {"name": "test_size", "severity": "advisory", "passed": len(test) >= 1000},
        ],
    })


def score(slot: Path) -> None:
    # Resolved once, so that the weights and the stamp are of one bundle even if the slot moves on.
    served = slot.resolve()
    values = features({"plan": "basic", "idle_days": "48", "tickets": "4"}, read(served / "encoders/plan.json"))
    risk = predict(read(served / "checkpoint/weights.json"), values)
    print(json.dumps({"score": round(risk, 4), "event_cursor": 612, **read(served / "stamp.json")}))


if __name__ == "__main__":
    if sys.argv[1] == "train":
        train()
    else:
        score(Path(sys.argv[2]))
