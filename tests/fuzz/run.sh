#!/usr/bin/env bash
# Builds the fuzzers in build/fuzz, and runs them all at once: tests/fuzz/run.sh [SECONDS [NAME]...]
# It needs `./run test` to have run. Logs, inputs and any crashes stay in that folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=run
source ./run

seconds=${1:-600}
names=("${@:2}")
((${#names[@]} > 0)) || names=(gguf safetensors template tokenizer request office pdf web)
folder=$build/fuzz

install_packages clang-22 libclang-rt-22-dev
cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_FLAGS="-O1 -w" -DLONGREACH_CUDA=OFF -DLONGREACH_TESTS=ON \
  -DLONGREACH_SANITIZE=fuzzer-no-link,address,undefined
ninja -C "$folder" --quiet -j "$(job_count)" "${names[@]/%/_fuzzer}"
"$venv/bin/python" tests/fuzz/seeds.py "$folder/inputs"
# The words that the parsers look for.
grep -rohE '"[A-Za-z_0-9.-]{2,40}"' models/text models/checkpoint/{gguf,safetensors}.cpp tools/serve documents/{office,web} |
  sort -u >"$folder/words"

running=()
for name in "${names[@]}"; do
  "$folder/tests/fuzz/${name}_fuzzer" "$folder/inputs/$name" -dict="$folder/words" -max_len=16384 \
    -max_total_time="$seconds" -timeout=120 -artifact_prefix="$folder/$name-" 2>"$folder/$name.log" &
  running+=($!)
done
status=0
for i in "${!names[@]}"; do
  wait "${running[i]}" || status=1
  printf '%s: %s\n' "${names[i]}" "$(grep -aE '^(Done|SUMMARY)' "$folder/${names[i]}.log")"
done
exit "$status"
