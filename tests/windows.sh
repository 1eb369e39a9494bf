#!/usr/bin/env bash
# Run Windows' own Python under Wine: windows.sh newest|lowest [ARGUMENTS OF PYTHON]
# It needs micromamba, and Debian's wine64 and locales. The system is a Chinese one, with the GBK
# code page, and Python, its cache and the temporary files have spaces and Chinese in their paths.
set -euo pipefail
cd "$(dirname "$0")/.."
versions=$1 root=$PWD/build/windows
shift
home="$root/程序 $versions"

unset PYTHONDONTWRITEBYTECODE
export WINEPREFIX=$root/prefix WINEDEBUG=-all LOCPATH=$root/locales
export WINEDLLOVERRIDES="ucrtbase=n"  # Microsoft's, which comes with Python. Wine's lacks `crealf`.
export OARLOCK_CACHE_DIR="Z:$home/内核 cache" PYTEST_DEBUG_TEMPROOT="Z:$home/临时 files"
python() { LC_ALL=zh_CN.UTF-8 wine "$home/python.exe" "$@" </dev/null 2>&1 | iconv -c -f GBK -t UTF-8; }

if [[ ! -d $WINEPREFIX ]]; then
    mkdir -p "$LOCPATH"
    localedef --inputfile zh_CN --charmap UTF-8 "$LOCPATH/zh_CN.UTF-8"
    WINEDLLOVERRIDES="" wine winecfg -v win10
fi
if [[ ! $home/installed -nt pyproject.toml ]]; then
    case $versions in
    newest) version=3.11 constraints=() ;;  # Later ones need `CopyFile2`, which Wine 8 lacks.
    lowest) version=3.10 constraints=(--constraint build/lowest.txt) ;;
    *) echo "The versions must be newest or lowest, not $versions." >&2 && exit 2 ;;
    esac
    rm -rf "$home" "$root/conda"
    micromamba create --quiet --yes --prefix "$root/conda" --platform win-64 \
        --channel conda-forge --override-channels "python=$version"
    mv "$root/conda" "$home"
    rm -rf "${home:?}/lib"  # Windows would take it for `Lib`.
    mkdir "$home/临时 files"
    python -m ensurepip >/dev/null
    python -m pip install --quiet --no-warn-script-location "${constraints[@]}" --editable ".[test]"
    touch "$home/installed"
fi
python "$@"
