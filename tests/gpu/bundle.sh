#!/usr/bin/env bash
# bundle.sh ARCHIVE FILE...: packs check.sh with these programs and modules, and the libraries that they load.
# cuBLAS and NCCL stay out, as each is several times the limit.
set -euo pipefail

archive=$1
shift
limit=$((60 << 20))
here=$(dirname "${BASH_SOURCE[0]}")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/gpu-check
mkdir -p "$bundle"/{bin,lib,glibc}

cp "$here"/{check.sh,peer.py} "$bundle"
"$here/../../build/venv/bin/python" "$here/oracles.py" "$bundle/oracles"
for file; do
  if [[ $file == *.so ]]; then folder=lib; else folder=bin; fi
  strip -o "$bundle/$folder/$(basename "$file")" "$file"
done
ldd "$@" | grep -oP '(?<=\s)/\S+(?= \(0x)' | sort -u | while read -r library; do
  case $(basename "$library") in
    libcublas* | libnccl*) ;;
    ld-linux* | lib[cm].so.* | libdl.so.* | librt.so.* | libpthread.so.* | libresolv.so.*)
      cp -L "$library" "$bundle/glibc"
      ;;
    *) cp -L "$library" "$bundle/lib" ;;
  esac
done

tar -C "$stage" -cf - gpu-check | xz -1 --threads=0 >"$archive"
size=$(stat -c %s "$archive")
if ((size > limit)); then
  echo "The bundle takes $((size >> 20)) MiB, and may take $((limit >> 20))." >&2
  exit 1
fi
echo "$archive: $((size >> 20)) MiB, and $(du -sm "$bundle" | cut -f 1) MiB unpacked"
[[ -f $bundle/lib/liblongreach_cuda.so ]] || echo "It has no CUDA back end, since nvcc was not found." >&2
