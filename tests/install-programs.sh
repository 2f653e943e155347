#!/bin/sh
# Usage: install-programs.sh COMMAND:DEBIAN_PACKAGE...
# Installs the package of each command that is missing, and starts no service.
set -eu

commands='' packages=''
for pair in "$@"; do
    program=${pair%%:*}
    # Only Debian puts "prometheus-" before alertmanager.
    if ! command -v "$program" >/dev/null && ! command -v "${program#prometheus-}" >/dev/null; then
        commands="$commands ${program:-${pair#*:}}" packages="$packages ${pair#*:}"
    fi
done
[ -n "$packages" ] || exit 0

sudo=$([ "$(id -u)" = 0 ] || echo sudo)
if ! command -v apt-get >/dev/null || ! command -v "${sudo:-sh}" >/dev/null; then
    echo "Missing:$commands. Installing them for you takes apt-get, and root or sudo." >&2
    echo "Install them yourself, put them on PATH, and run make again. Debian's packages are:$packages" >&2
    exit 1
fi

# Debian starts a service when it installs one, unless this file says no.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap '$sudo rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' | $sudo tee $policy >/dev/null
    $sudo chmod +x $policy
fi

echo "Installing:$packages"
$sudo apt-get -qq update
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends $packages

# It would also start them at the next boot, on every address.
if [ -d /run/systemd/system ]; then
    for package in $packages; do
        case $package in prometheus*) $sudo systemctl --quiet disable "$package" ;; esac
    done
fi
