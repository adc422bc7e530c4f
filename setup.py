"""Builds the C library and command with Autotools, in a temporary copy, and bundles them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel

ROOT = Path(__file__).resolve().parent
C_FILES = ["configure.ac", "ipusim.pc.in", "Makefile.am"]
C_FOLDERS = ["base", "engine", "examples", "include", "m4", "sim", "tests", "tools"]
LIBRARY = "libipusim.dylib" if sys.platform == "darwin" else "libipusim.so"
TOOL_PACKAGES = {"autoreconf": "autoconf", "automake": "automake", "make": "make", "pkg-config": "pkg-config"}


def build_c(folder: Path) -> None:
    missing = [package for tool, package in TOOL_PACKAGES.items() if not shutil.which(tool)]
    if not (shutil.which("libtoolize") or shutil.which("glibtoolize")):
        missing.append("libtool")
    if not any(map(shutil.which, os.environ.get("CC", "").split()[:1] or ["gcc", "cc", "clang"])):
        missing.append("gcc")
    if missing:
        sys.exit(f"Building ipusim needs these system packages: {' '.join(missing)}. See docs/building.md.")
    leftovers = shutil.ignore_patterns("*.o", "*.lo", ".deps", ".dirstamp", ".libs", "__pycache__")
    for name in C_FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=leftovers)
    for name in C_FILES:
        shutil.copy(ROOT / name, folder)
    for command in (
        ["autoreconf", "--install", "--force"],
        ["./configure", "--disable-static", "--disable-dependency-tracking"],
        ["make", f"-j{os.cpu_count() or 1}", "-s"],
    ):
        if subprocess.run(command, cwd=folder, check=False).returncode:
            sys.exit(f"`{' '.join(command)}` failed, for the reason above. See docs/building.md.")


class BuildC(Command):
    """Takes the place of build_scripts, since one run of make yields both the command and the library."""

    editable_mode = False

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def get_source_files(self) -> list[str]:
        return []  # MANIFEST.in lists them

    def run(self) -> None:
        build = self.distribution.get_command_obj("build")
        build.ensure_finalized()
        package = ROOT / "python/ipusim" if self.editable_mode else Path(build.build_lib, "ipusim")
        scripts = Path(build.build_scripts)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            build_c(folder)
            for built, target in (folder / ".libs" / LIBRARY, package), (folder / "tools/ipusim", scripts):
                target.mkdir(parents=True, exist_ok=True)
                (target / built.name).unlink(missing_ok=True)  # a running process may have it mapped
                shutil.copy(built, target)
        generator = ROOT / "scripts/generate_binding.py"
        subprocess.run([sys.executable, generator, ROOT / "include/ipusim", package / "_ffi.py"], check=True)


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True  # the library makes the package platform-specific


class AnyPythonWheel(bdist_wheel):
    """Nothing is compiled against Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r"AC_INIT\(\[ipusim\], \[(.+?)\]", (ROOT / "configure.ac").read_text("utf-8"))[0],
    scripts=["tools/ipusim"],
    distclass=NativeDistribution,
    cmdclass={"bdist_wheel": AnyPythonWheel, "build_scripts": BuildC},
    options={"build": {"build_base": "build/setuptools"}},
)
