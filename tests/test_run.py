"""When ./run builds, and with the CUDA back end. It runs on a project that compiles nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = """cmake_minimum_required(VERSION 3.24)
project(stand_in NONE)
option(LONGREACH_CUDA "" ON)
option(LONGREACH_TESTS "" OFF)
if(LONGREACH_CUDA)
  file(WRITE ${PROJECT_BINARY_DIR}/said with)
else()
  file(WRITE ${PROJECT_BINARY_DIR}/said without)
endif()
file(GLOB pages CONFIGURE_DEPENDS *.html)
add_custom_command(OUTPUT joined COMMAND cat /dev/null ${pages} > joined DEPENDS ${pages})
add_custom_target(site DEPENDS joined)
"""


@pytest.fixture
def shell(tmp_path):
    shutil.copy(Path(__file__).parent.parent / "run", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)

    def run(script, asked=""):
        command = ["bash", "-c", f"source ./run; {script}"]
        env = os.environ | {"LONGREACH_CUDA": asked}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def set_up(shell, tmp_path):
    def run(what="program", card=False, nvcc=True, asked=""):
        stubs = {"has_nvidia_card": card, "has_nvcc": nvcc}
        stubs |= dict.fromkeys(["install_packages", "install_python", "compile"], True)
        script = "".join(f"{name}() {{ {str(value).lower()}; }}; " for name, value in stubs.items())
        result = shell(f"{script} set_up_{what}", asked)
        return result.returncode == 0 and (tmp_path / "build/said").read_text(), result.stderr

    return run


def test_it_builds_and_says_so_only_after_a_change(shell, tmp_path):
    def build():
        result = shell("configure; compile site")
        return (tmp_path / "build/joined").read_text(), "building" in result.stderr

    assert build() == ("", True)
    assert shell("configure; compile site").stdout == ""
    assert build() == ("", False)
    (tmp_path / "new.html").write_text("new")
    assert build() == ("new", True)
    assert build() == ("new", False)


def test_cuda_waits_for_a_card_and_for_nvcc(set_up):
    assert set_up() == ("without", "")
    built, said = set_up(card=True, nvcc=False)
    assert built == "without"
    assert "there is an NVIDIA card, but no nvcc" in said
    assert set_up(card=True) == ("with", "")


def test_the_tests_build_it_without_a_card(set_up):
    assert set_up()[0] == "without"
    assert set_up("tests")[0] == set_up()[0] == "with"


def test_a_choice_is_kept(set_up, tmp_path):
    assert set_up(asked="on")[0] == set_up()[0] == "with"
    (module := tmp_path / "build/liblongreach_cuda.so").touch()
    assert set_up(asked="OFF")[0] == set_up(card=True)[0] == set_up("tests")[0] == "without"
    assert not module.exists()


def test_a_choice_that_cannot_be_met_is_refused(set_up):
    for asked, cause in {"ON": "no nvcc", "yes please": "ON or OFF"}.items():
        built, said = set_up(asked=asked, nvcc=False)
        assert not built
        assert cause in said


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"dev/nvidiactl": ""}, True),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, True),
        ({"sys/bus/pci/devices/a/vendor": "0x10de\n", "sys/bus/pci/devices/a/class": "0x030200\n"}, True),
        ({"sys/bus/pci/devices/a/vendor": "0x10de\n", "sys/bus/pci/devices/a/class": "0x040300\n"}, False),
        ({"sys/bus/pci/devices/a/vendor": "0x1002\n", "sys/bus/pci/devices/a/class": "0x030000\n"}, False),
        ({}, False),
    ],
)
def test_the_signs_of_a_card(shell, tmp_path, files, found):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (shell("has_nvidia_card .").returncode == 0) == found
