#!/usr/bin/env bash
# usage: wrap.sh ARM_BUILD FOLDER
#
# Makes FOLDER look like the build, but with a script in place of each program, which starts it under
# qemu. QEMU_CPU chooses the CPU. Tests find other programs beside their own file, so each test
# program is copied there as NAME.elf.
set -euo pipefail
build=$(realpath "$1")
mkdir -p "$2/bin"
folder=$(realpath "$2")

for part in lib cuda_sim; do ln -s "$build/$part" "$folder/$part"; done
for program in "$build"/bin/*; do
  name=${program##*/}
  if [[ $name == *-tests ]]; then
    cp "$program" "$folder/bin/$name.elf"
    program=$folder/bin/$name.elf
  fi
  # A death test starts its argv[0] again, so that is the script.
  printf '#!/usr/bin/env bash\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" %q "$@"\n' "$program" \
    >"$folder/bin/$name"
  chmod +x "$folder/bin/$name"
done
