#!/usr/bin/env bash
# two_hosts.sh MPIEXEC COMMAND...: runs one rank on each of two hosts made of network namespaces.
# They reach each other and nothing else. The file `bytes` gets what the second host sent.
set -euo pipefail
if [[ -z ${IN_FIRST_HOST:-} ]]; then
  IN_FIRST_HOST=1 exec unshare --map-root-user --net --uts bash "$0" "$@"
fi
scratch=$(mktemp -d)
unshare --net --uts sleep 600 >/dev/null 2>&1 &
second=$!
trap 'kill $second; rm -rf "$scratch"' EXIT
until [[ $(</proc/$second/comm) == sleep ]]; do sleep 0.01; done # its namespaces exist by then

ip link add wire type veth peer name wire netns $second
# Without an IPv6 address, which is listed for a second or two before it can be bound.
set_up() {
  echo "hostname 10.9.0.$1; ip link set lo up; ip link set wire addrgenmode none"
  echo "ip addr add 10.9.0.$1/24 dev wire; ip link set wire up"
}
sh -ec "$(set_up 1)"
nsenter -t $second --net --uts sh -ec "$(set_up 2)"
# The kernel takes up to a second to see a carrier, and MPI skips a wire without one.
for host in $$ $second; do
  until [[ $(nsenter -t $host --net ip link show wire) == *"state UP"* ]]; do sleep 0.02; done
done

# Stands in for ssh, which is called as: ssh -x HOST COMMAND...
printf '#!/bin/sh\nshift 2\nexec nsenter -t %s --net --uts sh -c "$*"\n' $second >"$scratch/ssh"
chmod +x "$scratch/ssh"
# The hosts must not share memory. UCX would look for the wire in /sys, which is the real host's.
export MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=wire
"$1" -launcher ssh -launcher-exec "$scratch/ssh" -hosts 10.9.0.1,10.9.0.2 -n 2 "${@:2}"
awk '$1 == "wire:" { print $2 }' /proc/net/dev >bytes
