#!/usr/bin/env bash
# Checks the CUDA back end on a real GPU, from an unpacked bundle (docs/gpu.md). Each part takes under ten minutes.
#
#   check.sh [results]     whether it computes rightly, on all the GPUs that it finds
#   check.sh speed         against a dense engine in PyTorch; this part and the next need 32 GiB of disk in $TMPDIR
#   check.sh tuning        the time of each kernel, and the choices that are in doubt
#
# --emulated takes the same steps on the emulated GPU, at toy sizes.
# It exits with 0 if every step passed, 1 if one failed, and 77 if some could not run here.
set -uo pipefail

bundle=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
deadline=585
part=results
small=small large=7b compared=3000 long=204800 short=8192 middle=30720 deep=131072 deepest=1048576
for argument; do
  case $argument in
    results | speed | tuning) part=$argument ;;
    --emulated)
      export LONGREACH_CUDA_MODULE=$bundle/lib/liblongreach_emulated_cuda.so
      export LONGREACH_EMULATOR_MEMORY=$((16 << 30)),$((16 << 30))
      small=tiny large=tiny compared=1100 long=3000 short=256 middle=512 deep=768 deepest=1280
      ;;
    *)
      echo "usage: check.sh [results | speed | tuning] [--emulated]" >&2
      exit 2
      ;;
  esac
done

python=(env "LD_LIBRARY_PATH=${LD_LIBRARY_PATH-}" python3)  # PyTorch needs the machine's own libraries.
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
  for tool in memcheck synccheck; do
    step "$tool of selftest" 90 "${sanitizer[@]}" "${ours[@]}" --tool "$tool" "${longreach[@]}" selftest --device cuda
  done
  step "memcheck of the tiers" 60 "${sanitizer[@]}" "${probe[@]}" tiers "$work/small" 3000
  # Apart, so that a failure of the tool within cuBLAS shows as that, and hides nothing of ours.
  step "racecheck of our kernels" 60 "${sanitizer[@]}" --tool racecheck "${probe[@]}" own-kernels
  step "racecheck of a product by cuBLAS" 30 "${sanitizer[@]}" "${ours[@]}" --tool racecheck "${probe[@]}" cublas
}

results() {
  step "selftest on each GPU" 90 "${longreach[@]}" selftest --device cuda
  case $(grep -c all_reduce "$work/output") in
    0) record "not run" "NCCL's collectives, and a model on several GPUs" ;;
    1) record "not run" "a model on several GPUs, since there is one" ;;
    *) step "all the GPUs against one" 60 "${probe[@]}" ranks "$work/small" "$((compared / 2))" ;;
  esac
  step "the GPU against the CPU" 90 "${probe[@]}" compare "$work/small" "$compared"
  step "real weights, a vision tower and an embedder" 90 "${probe[@]}" oracles "$bundle/oracles"
  step "the same bits through all tiers, at $long tokens" 120 "${probe[@]}" tiers "$work/small" "$long"
  rm -rf "$work/small/store"
  sanitize
}

# timed NAME DEPTHS WEIGHTS KV STORE [VARIABLE=VALUE]...: its lines are left in $work/NAME.
timed() {
  step "speed, $1" 200 env "${@:6}" "${probe[@]}" speed "$work/large" "${@:2:4}"
  cp "$work/output" "$work/$1"
  rm -rf "$work/large/store"
}

# rate NAME TEST DEPTH BATCH
rate() { awk -v key="$2 $3 $4" '$1 " " $2 " " $3 == key { print $4; exit }' "$work/$1" 2>/dev/null; }

# target WHAT RATE YARDSTICK FACTOR
target() {
  if [[ -z $2 || -z $3 ]]; then
    record "not run" "$1"
    return
  fi
  local text
  text=$(awk -v what="$1" -v a="$2" -v b="$3" -v factor="$4" \
    'BEGIN { printf "%s: %.0f tokens a second, %.2f times %.0f, for a target of %s", what, a, a / b, b, factor }')
  if [[ -v LONGREACH_CUDA_MODULE ]]; then
    record "not run" "$text, but this times only the emulator"
  elif awk -v a="$2" -v b="$3" -v factor="$4" 'BEGIN { exit a < b * factor }'; then
    record passed "$text"
  else
    record FAILED "$text"
  fi
}

time_peer() {
  local usable=True peer=("${python[@]}" "$bundle/peer.py" "$work/large" "0,$middle,$deep")
  [[ -v LONGREACH_CUDA_MODULE ]] || usable='torch.cuda.is_available()'
  if ! "${python[@]}" -c "import torch; assert $usable"; then
    record "not run" "the peer, which needs python3 with PyTorch for CUDA"
    return
  fi
  if ! step "speed, the peer" 240 "${peer[@]}"; then
    peer_name="the peer without torch.compile"
    step "speed, $peer_name" 100 "${peer[@]}" --eager
  fi
  cp "$work/output" "$work/peer"
}

peer_name="the peer"
against_peer() { target "$1 at depth $2, against $peer_name" "$(rate f16 "$1" "$2" 1)" "$(rate peer "$1" "$2" 1)" "$3"; }

speed() {
  timed f16 "0,$short,$middle,$deep" f16 f16 unkept
  timed deepest "$deepest" f16 f16 unkept
  timed int4 "0,$middle" int4 f16 unkept
  timed int8 "0,$middle" int8 f16 unkept
  timed kept "$deep" f16 f16 kept
  time_peer
  against_peer read 0 1
  against_peer decode 0 1
  against_peer decode "$middle" 1.1
  against_peer read "$deep" 2
  against_peer decode "$deep" 1.4
  target "read at depth $deepest" "$(rate deepest read "$deepest" 1)" $((deepest / 40)) 1
  target "decode at depth $deepest" "$(rate deepest decode "$deepest" 1)" 100 1
  target "eight int4 requests against one" "$(rate int4 decode 0 8)" "$(rate int4 decode 0 1)" 5
}

tuning() {
  local weights choice
  for weights in f16 int4; do
    timed "profile of $weights" "$middle" "$weights" f16 unkept "LONGREACH_GPU_PROFILE=$work/$weights.profile"
    head -n 24 "$work/$weights.profile"
  done
  for choice in ATTENTION_WARPS={2,4,8} CHUNK_PAGES={1,8} GRAPHS=off KERNELS=fused; do
    timed "$choice" "0,$middle" f16 f16 unkept "LONGREACH_GPU_$choice"
  done
  for choice in PRODUCT_BLOCKS={256,512,1024}; do timed "int4, $choice" 0 int4 f16 unkept "LONGREACH_GPU_$choice"; done
  timed "int8 KV" "$middle,$deepest" f16 int8 unkept
}

nvidia-smi --query-gpu=name,driver_version,memory.free --format=csv 2>/dev/null
step "the checkpoint of shape $small" 30 "${probe[@]}" checkpoint "$work/small" "$small" || finish
[[ $part != results ]] || step "selftest on the CPU" 30 "${longreach[@]}" selftest --device cpu
if ! reason=$("${longreach[@]}" plan -m "$work/small" --device cuda --no-store 2>&1 >/dev/null); then
  record "not run" "all that needs a GPU: ${reason%%$'\n'*}"
  finish
fi
[[ $part == results ]] || step "the checkpoint of shape $large" 120 "${probe[@]}" checkpoint "$work/large" "$large" || finish
case $part in
  results) results ;;
  speed) speed ;;
  tuning) tuning ;;
esac
finish
