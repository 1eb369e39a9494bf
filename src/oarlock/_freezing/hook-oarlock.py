"""Programs import Oarlock's modules as `paddle.*`, which no analysis of imports can follow."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("oarlock", lambda name: "._freezing" not in name, "ignore")
