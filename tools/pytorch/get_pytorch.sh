#!/usr/bin/env bash
# Puts a Python with PyTorch and requirements.txt in the folder $1, unless it is there.
set -euo pipefail
prefix=$1
packages=(python=3.12 pytorch-cpu=2.13.0 ml_dtypes=0.5.4 pytest pip)
requirements=$(dirname "$0")/requirements.txt
wanted="${packages[*]} $(cat "$requirements")"

[[ $(cat "$prefix/installed.txt" 2>/dev/null) != "$wanted" ]] || exit 0
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "PyTorch comes from conda-forge, whose build is far smaller than the wheel." >&2
  echo "Install micromamba, mamba or conda." >&2
  exit 1
}
echo "Installing ${packages[*]} and $requirements into $prefix" >&2
rm -rf "$prefix"
"$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
  "${packages[@]}" >&2 || {
  echo "$conda could not install them. Run it by hand with these packages to see why." >&2
  exit 1
}
"$prefix/bin/pip" install --quiet --root-user-action ignore --requirement "$requirements" >&2
echo "$wanted" >"$prefix/installed.txt"
