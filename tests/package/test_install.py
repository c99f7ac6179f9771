"""`cmake --install`, the Debian packages and the wheel, each used from outside the build."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import kiln, write_spots

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ["KILN_BUILD"])
LIB = os.environ["KILN_LIBDIR"]
CC = os.environ["CC"]
VERSION = kiln("--version").out.split()[1]
MODULES = {path.name for path in BUILD.glob("libkiln_*.so")}
EXAMPLE = ROOT / "examples/detect.c"


def run(*command, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, command) == (0, command), done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def assert_does_the_main_job(command, data):
    run(command, "train", data, "--out=run", "--steps=2", "--size=64", "--batch=2", "--device=cpu")
    found = json.loads(run(command, "detect", "run", f"{data}/0.png", "--json", "-"))
    assert (found["width"], found["height"]) == (64, 64)


def assert_finds_modules(folder, *command):
    """With stand-ins for the driver and the module, it must get as far as checking the module."""
    assert {path.name for path in folder.glob("libkiln_*.so")} == MODULES
    Path("driver").mkdir(exist_ok=True)
    run(CC, "-shared", "-x", "c", "/dev/null", "-o", "driver/libcuda.so.1")
    module = folder / "libkiln_cuda.so"
    if module.exists():
        module.rename("real-module")
    shutil.copy("driver/libcuda.so.1", module)
    done = subprocess.run(
        command, env={"LD_LIBRARY_PATH": os.path.abspath("driver")}, capture_output=True, text=True
    )
    module.unlink()
    if module.name in MODULES:
        shutil.move("real-module", module)
    assert "libkiln_cuda.so is not from Kiln" in done.stdout + done.stderr


def test_the_command_works(prefix, data):
    assert_does_the_main_job(prefix / "bin/kiln", data)
    assert_finds_modules(prefix / LIB, prefix / "bin/kiln", "devices")


@pytest.mark.parametrize(("library", "table"), [("libkiln.so", "-D"), ("libkiln.a", "-g")])
def test_a_library_exports_the_headers_functions_and_nothing_else(prefix, library, table):
    headers = "".join(path.read_text() for path in (prefix / "include/kiln").glob("*.h"))
    declared = set(re.findall(r"^KILN_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    listing = run("nm", table, "--defined-only", prefix / LIB / library)
    exported = set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))
    assert exported == declared
    assert all(name.startswith("kiln_") for name in exported)


def test_the_shared_library_is_versioned(prefix):
    library = prefix / LIB / "libkiln.so"
    assert library.resolve().name == f"libkiln.so.{VERSION}"
    assert f"[libkiln.so.{VERSION.rpartition('.')[0]}]" in run("readelf", "-d", library)


def test_nothing_looks_for_libraries_in_the_build_or_the_current_folder(prefix):
    installed = [prefix / "bin/kiln", prefix / LIB / "kiln/darknet/darknet", *prefix.rglob("*.so")]
    for path in [*installed, BUILD / "kiln", BUILD / "darknet", *BUILD.glob("*.so")]:
        for kind, folders in re.findall(r"(r(?:un)?path): \[(.*)\]", run("readelf", "-d", path)):
            assert kind == "runpath", f"{path} would ignore LD_LIBRARY_PATH"
            assert "" not in folders.split(":"), path
            assert path not in installed or str(BUILD) not in folders, path


def assert_is_a_working_program(program, model):
    assert "red" in run(program, model, write_spots("spot.png"))


@pytest.mark.parametrize("static", [False, True])
def test_a_program_builds_with_pkg_config(prefix, model, static):
    def flags(*options):
        return shlex.split(
            run("pkg-config", *options, "kiln", PKG_CONFIG_LIBDIR=str(prefix / LIB / "pkgconfig"))
        )

    assert flags("--modversion") == [VERSION]
    if static:
        linking = ["-Wl,--as-needed", "-l:libkiln.a", *flags("--static", "--libs")]
    else:
        linking = [*flags("--libs"), f"-Wl,-rpath,{prefix / LIB}"]
    run(CC, EXAMPLE, *flags("--cflags"), *linking, "-o", "detect")
    assert_is_a_working_program("./detect", model)
    assert ("libkiln.so" in run("readelf", "-d", "detect")) != static
    run(CC, HERE / "consumer/devices.c", *flags("--cflags"), *linking, "-o", "devices")
    assert_finds_modules(prefix / LIB, "./devices")


@pytest.mark.parametrize("language", [["-xc", "-std=c11"], ["-xc++"]])
def test_the_headers_need_no_c23(prefix, language):
    headers = sorted((prefix / "include/kiln").glob("*.h"))
    assert headers
    run(CC, *language, "-pedantic-errors", "-fsyntax-only", f"-I{prefix}/include", *headers)


def test_a_program_builds_with_find_package(prefix, model):
    def build(source):
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DSOURCE={source}"]
        run("cmake", "-GNinja", "-S", HERE / "consumer", "-B", "built", *options)
        run("cmake", "--build", "built")
        return ["built/with_kiln", "built/with_static"]

    for program in build(EXAMPLE):
        assert_is_a_working_program(program, model)
    for program in build(HERE / "consumer/devices.c"):
        assert_finds_modules(prefix / LIB, program)


def test_the_man_page_holds_the_help_of_every_command(prefix):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/kiln.1"],
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "")
    manual = "".join(page.stdout.split())
    for command in re.findall(r"^  (\w+)  ", kiln("--help").out, re.MULTILINE):
        for line in kiln(command, "--help").out.splitlines():
            if not line.endswith(":") and "--help" not in line:
                assert "".join(line.removeprefix("Usage:").split()) in manual


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
def test_the_debian_packages_work(data):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", os.getcwd())
    for package in Path().glob("*.deb"):
        run("dpkg-deb", "--extract", package, "root")
    (main,) = Path().glob(f"kiln_{VERSION}_*.deb")
    needs = run("dpkg-deb", "--field", main, "Depends")
    assert "libcairo2" in needs
    assert not re.search("mpi|cud|python", needs)
    usr = Path("root/usr").absolute()
    assert (usr / "include/kiln/kiln.h").is_file()
    assert_does_the_main_job(usr / "bin/kiln", data)
    assert_finds_modules(usr / LIB, usr / "bin/kiln", "devices")


def test_the_wheel_works(model, data):
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps"]
    prebuilt = f"--config-settings=cmake.source-dir={HERE / 'prebuilt'}"
    run(*pip, "wheel", *offline, "--no-build-isolation", prebuilt, ROOT)
    (wheel,) = Path().glob(f"kiln_nn-{VERSION}-*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = Path("venv/bin/python").absolute()
    run(*pip, "--python", python, "install", *offline, wheel)
    (site,) = Path("venv").absolute().glob("lib/*/site-packages")
    installed = {path.name for path in site.iterdir()} - {"__pycache__"}
    assert installed == {"kiln", "_kiln_command.py", f"kiln_nn-{VERSION}.dist-info"}
    assert (site / "kiln/py.typed").is_file()
    (site / "numpy.pth").write_text(str(Path(np.__file__).parents[1]))

    assert_does_the_main_job("venv/bin/kiln", data)
    assert run(python, "-m", "kiln", "--version") == f"kiln {VERSION}\n"
    script = f"import kiln; print(*kiln.Detector({model!r}).detect('{data}/1.png').names)"
    assert run(python, "-c", script) == "blue\n"
    assert_finds_modules(site / "kiln", "venv/bin/kiln", "devices")
    script = f"import kiln; kiln.Model({model!r}, device='cuda')"
    assert_finds_modules(site / "kiln", python, "-c", script)
