#!/usr/bin/env bash
# Puts a Python with PyTorch and requirements.txt in the folder $1, unless it is there.
# $2 is a Python that has requirements-dev.txt.
set -euo pipefail
prefix=$1
python=$2
packages=(python=3.12 pytorch-cpu=2.13.0 ml_dtypes=0.5.4 pytest pip)
requirements=$(dirname "$0")/requirements.txt
wanted="${packages[*]} $(cat "$requirements")"

[[ $(cat "$prefix/installed.txt" 2>/dev/null) != "$wanted" ]] || exit 0
echo "Installing ${packages[*]} and $requirements into $prefix" >&2
rm -rf "$prefix"
# conda-forge's PyTorch is far smaller than the wheel.
"$python" "$(dirname "$0")/../conda_forge.py" "$prefix" "${packages[@]}" >&2
"$prefix/bin/pip" install --quiet --root-user-action ignore --requirement "$requirements" >&2
echo "$wanted" >"$prefix/installed.txt"
