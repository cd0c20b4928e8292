#!/bin/sh
# Builds .venv from the lock files, without root.
#
# The locks are for Python 3.12, and TFX's wheels need glibc 2.39. Both come from conda-forge, so
# the distribution's versions don't matter. TFX has no wheels for Arm, which gets the plain install
# and runs the same graph with kfp.local.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/.tools
prefix=$tools/python
python=$prefix/bin/python3.12

if [ "$(uname -m)" = x86_64 ]; then lock=tfx; else lock=plain; fi

if [ ! -e "$tools/ready" ]; then
  rm -rf "$tools"
  "${PYTHON:-python3}" -m venv "$tools"
  "$tools/bin/pip" install --quiet --requirement requirements/tools.txt
  if [ $lock = plain ]; then
    "$tools/bin/python" requirements/conda.py "$prefix" python=3.12
  else
    "$tools/bin/python" requirements/conda.py "$prefix" \
      python=3.12 sysroot_linux-64=2.39 patchelf libstdcxx
    glibc=$prefix/x86_64-conda-linux-gnu/sysroot/lib64
    # The binary is a hard link into the package cache, so patch a copy.
    cp "$python" "$python.new"
    # Loading the new libstdc++ at start keeps wheels from picking the system's older one.
    "$prefix/bin/patchelf" --add-needed libstdc++.so.6 "$python.new"
    "$prefix/bin/patchelf" --set-interpreter "$glibc/ld-linux-x86-64.so.2" \
      --force-rpath --set-rpath "$glibc:$prefix/lib" "$python.new"
    mv "$python.new" "$python"
  fi
  touch "$tools/ready"
fi

"$tools/bin/uv" venv --quiet --allow-existing --python "$python" .venv
"$tools/bin/uv" pip install --quiet --python .venv --compile-bytecode \
  --override requirements/overrides.txt \
  --requirement requirements/$lock.txt --requirement requirements/dev.txt --editable .
