#!/bin/sh
# Installs Debian packages, as root, without leaving a new service running or set to start at
# boot: pgwake starts its own PostgreSQL, nginx and PgBouncer.
# An argument "a|b" is the first on offer.
set -eu
PATH=$PATH:/usr/sbin:/sbin
export DEBIAN_FRONTEND=noninteractive

new_services=
for service in postgresql nginx pgbouncer; do
    [ -e "/etc/init.d/$service" ] || new_services="$new_services $service"
done

# Debian's packages ask this script whether they may start their service.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 130' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod 755 $policy
fi

# One unreachable source fails the update, though the others may have all that is needed.
apt-get update -qq || true

packages=
for choices in "$@"; do
    for name in $(echo "$choices" | tr '|' ' '); do
        [ -z "$(apt-cache show "$name" 2>/dev/null)" ] || break
    done
    packages="$packages $name"
done
# shellcheck disable=SC2086
apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=120 -o DPkg::Use-Pty=0 $packages

for service in $new_services; do
    [ ! -e "/etc/init.d/$service" ] || update-rc.d "$service" disable
done
