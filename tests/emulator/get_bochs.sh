#!/usr/bin/env bash
# Puts Bochs 3.0 in the folder $1, as $1/bochs. Debian 12 has only 2.7, which lacks BF16 and AMX, so
# this unpacks Debian 13's packages from the mirror that the system uses, and installs nothing.
set -euo pipefail
folder=$1
[[ ! -e $folder/bochs ]] || exit 0
echo "Unpacking Bochs from Debian 13 into $folder" >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache/archives/partial
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
  awk '$2 ~ /^(bookworm|trixie|stable|oldstable)$/ && $1 ~ /debian\/?$/ && !found++ { print $1 }')
if [[ -z $mirror ]]; then
  echo "apt has no Debian mirror, so the emulated tests cannot run until BLOCKJIT_BOCHS is set in CMake." >&2
  [[ -z ${CI:-} ]]
  exit
fi
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$work/cache"
  -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update >&2
"${apt[@]}" download bochs bochs-term libc6 >&2
mkdir -p "$folder"
for package in ./*.deb; do dpkg -x "$package" "$folder"; done

cat >bochs <<'SCRIPT'
#!/bin/sh
# Bochs, on the C library that it was built for.
usr=$(dirname "$0")/usr
lib=$usr/lib/x86_64-linux-gnu
LTDL_LIBRARY_PATH=$lib/bochs/plugins exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/bin/bochs-bin" "$@"
SCRIPT
install bochs "$folder/bochs"
