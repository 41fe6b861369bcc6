#!/usr/bin/env bash
# Puts Bochs 3.0 in the folder $1, as $1/bochs. Debian 12 has only 2.7, which lacks BF16 and AMX, so
# this unpacks Debian 13's packages from the mirror that the system uses, and installs nothing.
set -euo pipefail
folder=$1
[[ ! -e $folder/bochs ]] || exit 0
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
  awk '$2 ~ /^(bookworm|trixie|stable|oldstable)$/ && $1 ~ /debian\/?$/ && !found++ { print $1 }')
if [[ -z $mirror ]]; then
  echo "apt has no Debian mirror, so the emulated tests cannot run until BLOCKJIT_BOCHS is set in CMake." >&2
  [[ -z ${CI:-} ]]
  exit
fi
SOURCE="deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
  "$(dirname "$0")/../../tools/unpack_packages.sh" "$folder" amd64 bochs bochs-term libc6

install /dev/stdin "$folder/bochs" <<'SCRIPT'
#!/bin/sh
# Bochs, on the C library that it was built for.
usr=$(dirname "$0")/usr
lib=$usr/lib/x86_64-linux-gnu
LTDL_LIBRARY_PATH=$lib/bochs/plugins exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/bin/bochs-bin" "$@"
SCRIPT
