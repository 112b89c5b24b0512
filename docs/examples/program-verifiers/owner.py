"""The model card must name an owner, and one that the policy allows."""

import json
import re
import sys
from pathlib import Path

given = json.load(sys.stdin)
card = Path(given["directory"], "README.md").read_text(encoding="utf-8-sig", errors="replace")
match = re.search(r"^owner:[ \t]*(\S+)", card, re.MULTILINE)
owner, allowed = match and match[1], given["options"].get("allow")
findings = []
if not owner:
    findings.append({"code": "no_owner", "path": "README.md", "message": "names no owner", "hint": "add `owner: TEAM`"})
elif allowed is not None and owner not in allowed:
    findings.append({"code": "other_owner", "path": "README.md", "message": f"the owner {owner} is not allowed"})
json.dump({"findings": findings, "facts": {"team.owner": owner}}, sys.stdout)
