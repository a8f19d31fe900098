#!/usr/bin/env bash
# Checks the CUDA back end on a real GPU, in under ten minutes, from an unpacked bundle (docs/gpu.md).
#
#   check.sh               on all the GPUs that it finds; it needs 16 GiB of disk in $TMPDIR
#   check.sh --emulated    the same steps on the emulated GPU, at toy sizes
#
# It exits with 0 if every step passed, 1 if one failed, and 77 if some could not run here.
set -uo pipefail

bundle=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
deadline=585
small=small large=7b compared=3000 long=204800 depth=131072 decoded=64
if [[ ${1-} == --emulated ]]; then
  export LONGREACH_CUDA_MODULE=$bundle/lib/liblongreach_emulated_cuda.so
  export LONGREACH_EMULATOR_MEMORY=$((16 << 30)),$((16 << 30))
  small=tiny large=tiny compared=1100 long=3000 depth=1024 decoded=4
elif (($# > 0)); then
  echo "usage: check.sh [--emulated]" >&2
  exit 2
fi

# The loader's cache comes last, so these count only where they exist: a toolkit, pip's libraries, a driver.
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
for folder in /usr/local/cuda*/lib64 /usr/local/nvidia/lib64 \
  {/usr,/usr/local,/opt/*,/opt/*/.venv,"${VIRTUAL_ENV-/usr}"}/lib/python3*/*-packages/nvidia/{cu13,cublas,nccl}/lib; do
  [[ -d $folder ]] && LD_LIBRARY_PATH+=:$folder
done
PATH+=:/usr/local/cuda/bin
# The machine's own C library suits its driver best. The bundle's is for a machine whose own is too old.
loader=()
"$bundle/bin/longreach" --version &>/dev/null ||
  loader=("$bundle"/glibc/ld-linux* --library-path "$bundle/glibc:$LD_LIBRARY_PATH")
longreach=("${loader[@]}" "$bundle/bin/longreach")
probe=("${loader[@]}" "$bundle/bin/gpu_probe")

work=$(mktemp -d "${TMPDIR:-/var/tmp}/gpu-check.XXXXXX") || exit 1
trap 'rm -rf "$work"' EXIT
summary=()
status=0

# record VERDICT STEP
record() {
  summary+=("$(printf '%-8s %s' "$1" "$2")")
  if [[ $1 == FAILED ]]; then status=1; elif [[ $1 != passed && $status == 0 ]]; then status=77; fi
}

# step NAME SECONDS COMMAND...: what it prints is also left in $work/output.
step() {
  local left=$((deadline - SECONDS < $2 ? deadline - SECONDS : $2)) start=$SECONDS result=124
  printf '\n== %s\n' "$1"
  : >"$work/output"
  if ((left > 0)); then
    timeout --kill-after=5 "$left" "${@:3}" | tee "$work/output"
    result=${PIPESTATUS[0]}
  fi
  case $result in
    0) record passed "$1 ($((SECONDS - start)) s)" ;;
    124 | 137) record FAILED "$1: out of time" ;;
    *) record FAILED "$1" ;;
  esac
  return "$result"
}

finish() {
  printf '\n== Summary%s, after %d s\n' "${LONGREACH_CUDA_MODULE:+ (emulated)}" "$SECONDS"
  printf '%s\n' "${summary[@]}"
  exit "$status"
}

sanitize() {
  if [[ -v LONGREACH_CUDA_MODULE ]] || ! command -v compute-sanitizer >/dev/null; then
    record "not run" "compute-sanitizer, which needs a real GPU and the CUDA toolkit"
    return
  fi
  local tool sanitizer=(compute-sanitizer --error-exitcode 1) ours=(--kernel-name kns=longreach)
  [[ $(compute-sanitizer --help) == *--kernel-name* ]] || ours[0]=--kernel-regex
  for tool in memcheck racecheck synccheck; do
    step "$tool of selftest" 60 "${sanitizer[@]}" "${ours[@]}" --tool "$tool" "${longreach[@]}" selftest --device cuda
  done
  step "memcheck of the tiers" 60 "${sanitizer[@]}" "${probe[@]}" tiers "$work/small" 3000
}

# decode_rate DEPTH, of the last step
decode_rate() { sed -nE "s/.*\"tg[0-9]+\", \"depth\": $1, \"tokens_per_second\": ([0-9.]+).*/\1/p" "$work/output"; }

bench() {
  step "the checkpoint of shape $large" 120 "${probe[@]}" checkpoint "$work/large" "$large" || return
  local options=(-m "$work/large" --device cuda --store "$work/store" --no-store)
  "${longreach[@]}" plan "${options[@]}" --context $((depth + 512)) || options+=(--weights int8)
  local command=("${longreach[@]}" bench "${options[@]}" --text "$bundle/text.txt" --json -r 2 -n "$decoded")
  if step "bench, sparse" 240 "${command[@]}" -d "0,$depth"; then
    local kept
    kept=$(awk -v deep="$(decode_rate "$depth")" -v start="$(decode_rate 0)" 'BEGIN { print int(100 * deep / start) }')
    local target="decode at depth $depth keeps $kept% of its speed, for a target of 70%"
    if [[ $kept =~ ^[1-9][0-9]*$ && -v LONGREACH_CUDA_MODULE ]]; then
      record "not run" "$target, but this times only the emulator"
    elif [[ $kept =~ ^[0-9]+$ ]] && ((kept >= 70)); then
      record passed "$target"
    else
      record FAILED "$target"
    fi
  fi
  step "bench, dense" 300 "${command[@]}" -d "$depth" --attention dense
}

nvidia-smi --query-gpu=name,driver_version,memory.free --format=csv 2>/dev/null
step "the checkpoint of shape $small" 30 "${probe[@]}" checkpoint "$work/small" "$small" || finish
step "selftest on the CPU" 30 "${longreach[@]}" selftest --device cpu
if ! reason=$("${longreach[@]}" plan -m "$work/small" --device cuda --no-store 2>&1 >/dev/null); then
  record "not run" "all that needs a GPU: ${reason%%$'\n'*}"
  finish
fi
step "selftest on each GPU" 90 "${longreach[@]}" selftest --device cuda
case $(grep -c all_reduce "$work/output") in
  0) record "not run" "NCCL's collectives, and a model on several GPUs" ;;
  1) record "not run" "a model on several GPUs, since there is one" ;;
  *) step "all the GPUs against one" 60 "${probe[@]}" ranks "$work/small" "$((compared / 2))" ;;
esac
step "the GPU against the CPU" 90 "${probe[@]}" compare "$work/small" "$compared"
step "the same bits through all tiers, at $long tokens" 120 "${probe[@]}" tiers "$work/small" "$long"
rm -rf "$work/small/store"
sanitize
bench
finish
