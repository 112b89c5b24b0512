#!/bin/sh
# Gates and activates the example adapter, then damages a copy and shows the refusal.
# It needs `provgate` on PATH, and leaves nothing behind.
set -eu

example=$(cd "$(dirname "$0")" && pwd)/adapter
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
export PROVGATE_HOME="$work/home" PROVGATE_CONFIG=/dev/null XDG_CACHE_HOME="$work/cache"

step() {
	printf '\n$ %s\n' "$*"
	"$@"
}

cp -R "$example" my-lora
chmod -R u+w my-lora
step provgate pin my-lora
step provgate activate prod my-lora

step cp -R my-lora damaged
printf '# One byte of the weights changes.\n'
printf X | dd of=damaged/adapter_model.safetensors bs=1 seek=400 conv=notrunc status=none
status=0
step provgate activate prod damaged || status=$?
printf '# Exit status %s.\n' "$status"
test "$status" = 1

step provgate audit log prod
step provgate slot check prod --quiet
printf '# The slot still serves the first adapter, whole.\n'
