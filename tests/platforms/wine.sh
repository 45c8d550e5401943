#!/usr/bin/env bash
# Run Windows' own CPython and wheels under Wine, in a folder with spaces and non-Latin letters, under code page 1252.
#
#   wine.sh VENV                           both halves; VENV is a Linux environment made by `install.py --dev`
#   wine.sh VENV suite [PYTEST ARGUMENTS]  the tests, less Dask's, whose scheduler does not start under Wine
#   wine.sh VENV job                       a fresh install by install.bat, then slice, train and convert
#
# WINDOWS_BUILD  keeps the Python, the wheels and the last run (build/windows)
# RAW            the job's folder of recordings (the bundled recording)
# STEPS          where the job's training ends (30)
set -euo pipefail

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
LINUX_PYTHON=$(cd "${1:?Give the Linux environment, such as .venv}" && pwd)/bin/python
shift
HALVES="suite job"
if [[ ${1:-} == suite || ${1:-} == job ]]; then HALVES=$1 && shift; fi
BUILD=$(realpath -m "${WINDOWS_BUILD:-$ROOT/build/windows}")
AWKWARD="$BUILD/мой 声"
VERSION=$("$LINUX_PYTHON" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
FOR_WINDOWS=(--quiet --no-deps --only-binary=:all: --platform win_amd64 --python-version "$VERSION")

on_drive() { echo "Z:${1//\//\\}"; }

# Wine takes the code page from the locale's language, and reads Linux file names in the locale's encoding.
export LC_ALL=C.UTF-8 WINEPREFIX="$BUILD/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;ucrtbase=n,b'
export KMP_AFFINITY=disabled # else torch's OpenMP calls GetNumaNodeProcessorMaskEx, which Wine 8 lacks
export HF_HUB_ETAG_TIMEOUT=600 # a Linux setting can be too large for a Windows socket
export HF_HUB_DISABLE_SYMLINKS=1 # Wine 8 says that it has made a link, and makes none
unset PYTHONPATH PYTHONUTF8 PYTHONIOENCODING PYTHONDONTWRITEBYTECODE
WINEPATH="$(on_drive "$BUILD/python");$(on_drive "$BUILD/python/Library/bin")"
export WINEPATH

# Python cannot start on the handle that Wine makes of a Linux file or terminal, but can on a pipe.
windows() { wine "$@" </dev/null 2>&1 | cat; }

check_tools() {
  if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
    echo "Wine is missing: apt-get install --no-install-recommends wine wine64 binutils-mingw-w64-x86-64" >&2
    exit 1
  fi
  if [[ ! -e $BUILD/python/python.exe ]] && ! command -v micromamba >/dev/null; then
    echo "micromamba is missing. It fetches Python for Windows from conda-forge: see mamba.readthedocs.io." >&2
    exit 1
  fi
}

build_windows() {
  mkdir -p "$AWKWARD"
  if [[ ! -e $BUILD/python/python.exe ]]; then
    CONDA_OVERRIDE_WIN=10 micromamba create -y -q --platform win-64 -p "$BUILD/python" -c conda-forge "python=$VERSION"
  fi
  # Rust extensions import this DLL, which Wine 8 lacks. It needs no code: it forwards its one function.
  local random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  if [[ ! -e $random ]]; then
    wine wineboot -i </dev/null >/dev/null 2>&1
    wine winecfg -v win10 </dev/null >/dev/null 2>&1
  fi
  if [[ ! -e $random ]]; then
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$BUILD/random.def"
    x86_64-w64-mingw32-as -o "$BUILD/empty.o" /dev/null
    x86_64-w64-mingw32-ld --shared -e 0 -o "$random" "$BUILD/empty.o" "$BUILD/random.def"
  fi
  windows python -c 'import locale, sys
print(sys.version, "on", sys.platform, "with code page", locale.getencoding())
assert sys.platform == "win32" and locale.getencoding() == "cp1252" and not sys.flags.utf8_mode'
}

# The versions that the Linux environment has. pip reads markers as Linux does, so Windows' own needs are added.
fetch_wheels() {
  local wanted
  wanted=$("$LINUX_PYTHON" -m pip freeze --all --exclude-editable --exclude vcprep --exclude pip |
    grep -Ev '^(nvidia-|cuda-|triton)' | sed 's/+.*//' && printf '%s\n' colorama pip)
  if [[ ! -e $BUILD/wheels/list.txt || $wanted != "$(<"$BUILD/wheels/list.txt")" ]]; then
    echo "Fetching the Windows wheels."
    rm -rf "$BUILD/wheels" "$AWKWARD/tests env"
    "$LINUX_PYTHON" -m pip download "${FOR_WINDOWS[@]}" --dest "$BUILD/wheels" -r <(echo "$wanted")
    echo "$wanted" >"$BUILD/wheels/list.txt"
  fi
}

# Windows' pip is to see the folder of wheels, and none of the settings that are meant for Linux.
only_local_wheels() {
  unset "${!PIP_@}"
  PIP_FIND_LINKS=$("$LINUX_PYTHON" -c 'import pathlib, sys; print(pathlib.PureWindowsPath(sys.argv[1]).as_uri())' \
    "$(on_drive "$BUILD/wheels")")
  export PIP_FIND_LINKS PIP_NO_INDEX=1
}

copy_checkout() {
  rm -rf "$1" && mkdir -p "$1"
  git -C "$ROOT" ls-files -z -co --exclude-standard | tar -C "$ROOT" -c --null -T - --ignore-failed-read | tar -C "$1" -x
}

suite() {
  local environment="$AWKWARD/tests env" checkout="$AWKWARD/tests"
  local packages="$environment/Lib/site-packages"
  if [[ ! -e $packages/vcprep.pth ]]; then
    echo "Making the tests' environment."
    rm -rf "$environment"
    windows python -m venv --without-pip "$(on_drive "$environment")"
    # Linux does both several times faster than Wine, and the bytecode is the same.
    "$LINUX_PYTHON" -m pip install "${FOR_WINDOWS[@]}" --no-compile --target "$packages" "$BUILD"/wheels/*.whl
    "$LINUX_PYTHON" -m compileall -qq -j0 -x '/tests/' "$packages" >/dev/null 2>&1 || true # some samples do not compile
    echo ../../../tests >"$packages/vcprep.pth"
  fi
  copy_checkout "$checkout"
  ln -s ../presets "$checkout/vcprep/presets" # where an installation puts them
  cd "$checkout"
  only_local_wheels
  windows "$environment/Scripts/python.exe" -m pytest -q -rfEs --basetemp "$(on_drive "$AWKWARD/tmp")" "$@"
}

job() {
  local folder="$AWKWARD/vcprep" raw
  raw=$(realpath "${RAW:-$ROOT/vcprep/demo.opus}")
  copy_checkout "$folder"
  cd "$folder"
  if [[ -d $raw ]]; then cp -rL "$raw" raw; else mkdir raw && cp "$raw" "raw/запись 声.${raw##*.}"; fi
  only_local_wheels
  # Wine has no limit on a path's length. Told so, the installer keeps .venv here, however deep the build lies.
  windows reg add 'HKLM\SYSTEM\CurrentControlSet\Control\FileSystem' /v LongPathsEnabled /t REG_DWORD /d 1 /f >/dev/null
  windows cmd /c install.bat
  windows .venv/Scripts/vcprep.exe slice raw out
  windows .venv/Scripts/vcprep.exe train --preset laptop --max-steps "${STEPS:-30}"
  cp "$(find out/clips -name '*.wav' -print -quit)" "речь 声.wav"
  windows .venv/Scripts/vcprep.exe convert out "речь 声.wav" -o "итог 声.wav"
  "$LINUX_PYTHON" -c 'import soundfile, sys
(source, rate), (result, new_rate) = map(soundfile.read, sys.argv[1:])
print(f"Converted {len(source) / rate:.2f} s to {len(result) / new_rate:.2f} s, with a peak of {abs(result).max():.2f}.")
assert abs(len(source) / rate - len(result) / new_rate) < 0.05 and abs(result).max() > 0.01' "речь 声.wav" "итог 声.wav"
}

check_tools
build_windows
fetch_wheels
for half in $HALVES; do
  ("$half" "$@")
done
