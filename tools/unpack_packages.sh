#!/usr/bin/env bash
# unpack_packages.sh FOLDER ARCHITECTURE PACKAGE...
# Unpacks Debian packages of any architecture into a folder, unless they are there, and installs
# nothing. They come from the system's own sources, or from the one line of them in $SOURCE.
set -euo pipefail
folder=$1
architecture=$2
shift 2
[[ $(cat "$folder/unpacked.txt" 2>/dev/null) != "$*" ]] || exit 0
echo "== Unpacking into $folder, for $architecture: $*" >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,cache/archives/partial}
apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
  -o "Dir::Cache=$work/cache" -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null
  -o "APT::Sandbox::User=$(id -un)")
if [[ -n ${SOURCE:-} ]]; then
  echo "$SOURCE" >"$work/sources.list"
  apt+=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-)
fi
"${apt[@]}" update >&2
(cd "$work" && "${apt[@]}" download "$@" >&2)
mkdir -p "$folder"
for package in "$work"/*.deb; do dpkg -x "$package" "$folder"; done
echo "$*" >"$folder/unpacked.txt"
