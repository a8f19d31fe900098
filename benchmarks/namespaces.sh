#!/usr/bin/env bash
# Runs longreach as two MPI ranks in two network namespaces, each with its own store. It needs root.
#
#   benchmarks/namespaces.sh FOLDER ARGUMENT...    the stores are FOLDER/0 and FOLDER/1
#
# At the end it prints the bytes that each rank sent. RATE=1gbit slows the link to that.
set -euo pipefail

program=${LONGREACH_BUILD:-$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../build}/longreach
stores=$(readlink -m "$1")
shift
net=192.0.2 # It is reserved for examples, and exists only within the two.
name=longreach-$$
scratch=$(mktemp -d)
trap 'ip netns delete "$name-0"; ip netns delete "$name-1"; rm -r "$scratch"' EXIT

for rank in 0 1; do ip netns add "$name-$rank"; done
ip -n "$name-0" link add wire type veth peer name wire netns "$name-1"
for rank in 0 1; do
  ip -n "$name-$rank" address add "$net.$((rank + 1))/24" dev wire
  for link in lo wire; do ip -n "$name-$rank" link set "$link" up; done
  [[ -z ${RATE-} ]] || tc -n "$name-$rank" qdisc add dev wire root tbf rate "$RATE" burst 64kb latency 50ms
done

# It stands in for ssh, and gives the second namespace a host name of its own.
cat >"$scratch/agent" <<END
#!/bin/sh
shift
exec ip netns exec $name-1 unshare --uts sh -c "hostname second; \$*"
END
chmod +x "$scratch/agent"

status=0
ip netns exec "$name-0" mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$scratch/agent" \
  --mca pml ob1 --mca btl self,tcp \
  --host "$net.1" -n 1 "$program" "$@" --store "$stores/0" : \
  --host "$net.2" -n 1 "$program" "$@" --store "$stores/1" || status=$?
for rank in 0 1; do
  echo "Rank $rank sent $(ip netns exec "$name-$rank" cat /sys/class/net/wire/statistics/tx_bytes) bytes." >&2
done
exit "$status"
