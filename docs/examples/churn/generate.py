"""generate.py DIR: writes made-up customers to DIR/data, and their fingerprint to DIR/manifest.json.

The fingerprint is worked out here, without provgate, to show how little it takes. These documents
hold only ASCII text and integers, for which `json.dumps` gives the canonical form.
"""

import hashlib
import json
import random
import sys
from pathlib import Path

EVENTS, TRAINING_ROWS, SEED = 600, 450, 2027
PLAN_RISK = {"basic": 12, "plus": 4, "team": 0}
HERE = Path(__file__).parent


def sha256(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def fingerprint(document: object) -> str:
    return sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode())


def pin(name: str) -> str:
    return fingerprint(json.loads((HERE / name).read_bytes()))


def customer(number: int, rng: random.Random) -> str:
    # Of Random's methods, only random() promises the same sequence in every version of Python.
    plan, idle_days, tickets, luck = (int(rng.random() * limit) for limit in (3, 60, 6, 40))
    name = sorted(PLAN_RISK)[plan]
    churned = idle_days + 4 * tickets + PLAN_RISK[name] + luck > 75
    return f"{number},{name},{idle_days},{tickets},{int(churned)}\n"


def main(out: Path) -> None:
    rng = random.Random(SEED)
    rows = [customer(number, rng) for number in range(EVENTS)]
    (out / "data").mkdir(parents=True, exist_ok=True)
    files = []
    for name, part in ("test.csv", rows[TRAINING_ROWS:]), ("train.csv", rows[:TRAINING_ROWS]):
        content = "".join(["customer,plan,idle_days,tickets,churned\n", *part]).encode()
        (out / "data" / name).write_bytes(content)
        files.append({"path": name, "sha256": sha256(content), "size": len(content)})

    tree = {"type": "provgate.tree.v1", "files": files}
    dataset = {
        "type": "provgate.dataset.v1",
        "cursors": {"events": EVENTS},
        "schema_contract_fingerprint": pin("contract.json"),
        "leakage_policy_fingerprint": pin("leakage.json"),
        "label_set_fingerprints": {"churn": pin("label.json")},
        "data_fingerprint": fingerprint(tree),
    }
    manifest = {"fingerprint": fingerprint(dataset), "dataset": dataset, "data": tree}
    (out / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
