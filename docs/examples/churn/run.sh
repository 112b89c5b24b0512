#!/bin/sh
# run.sh [DIR]: goes from a generated dataset to a traced score, with provgate from the PATH.
# It works on a copy in DIR (default: a new temporary directory), which also holds its store.
set -eu

work=${1:-$(mktemp -d)}
mkdir -p "$work"
cp -R "$(dirname "$0")/." "$work"
cd "$work"
chmod u+w . run.json
export PROVGATE_HOME="$PWD/home" PROVGATE_CONFIG="$PWD/empty.ini"
: >empty.ini

step() { printf '\n== %s\n' "$1"; }

step "Generate the dataset twice: the same bytes, and the manifest that the example ships"
python3 generate.py build
python3 generate.py again
diff -r build/data again/data
cmp manifest.json build/manifest.json

step "Store it; from then on, the request alone finds it"
provgate dataset add recipe.yaml
grep -F "$(provgate dataset find recipe.yaml)" manifest.json

step "Train, evaluate and pack"
python3 model.py train
bundle=$(provgate bundle pack recipe.yaml)
echo "$bundle"

step "Activate it, under a policy that demands an AUC of 0.8"
provgate activate prod "$bundle" --policy policy.yaml

step "Serve a score, and trace it"
python3 model.py score "$(provgate slot path prod)" | tee score.json
provgate trace score.json

step "Train with another seed, and ask what changed"
sed -i 's/"seed": 7/"seed": 8/' run.json
python3 model.py train
provgate bundle diff "$bundle" "$(provgate bundle pack recipe.yaml)"

printf '\nThe files and the store are in %s\n' "$PWD"
