id: team.owner
description: the model card names an owner
files: ["README.md"]
command: [python3, owner.py]
options: [allow]
timeout: 60
