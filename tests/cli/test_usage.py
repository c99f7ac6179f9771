"""Help, and command lines that are wrong."""

import re
from pathlib import Path

import pytest
from support import kiln, write_spots

COMMANDS = re.findall(r"^  (\w+)  ", kiln("--help").out, re.MULTILINE)
REFERENCE = Path(__file__).parents[2] / "docs/commands.md"


def test_overview_lists_the_commands():
    assert {"train", "detect", "eval", "info", "run", "bench", "devices", "demo"} <= set(COMMANDS)


def test_no_arguments_is_wrong_usage():
    result = kiln(status=2)
    assert (result.out, result.err) == ("", kiln("--help").out)


def test_version():
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+\n", kiln("--version").out)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_complete_and_fits_a_terminal(command):
    text = kiln(command, "--help").out
    assert text.startswith(f"Usage: kiln {command} ")
    assert text == kiln("help", command).out == kiln(command, "--wrong", "-h").out
    assert "(null)" not in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_reference_has_every_option(command):
    reference = REFERENCE.read_text()
    assert f"## kiln {command}\n" in reference
    for option in re.findall(r"^  (--[\w-]+)", kiln(command, "--help").out, re.MULTILINE):
        assert re.search(f"`{option}[ `]", reference), option


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detcet", "unknown command 'detcet'; did you mean 'detect'?"),
        ("frobnicate", "unknown command 'frobnicate'\n"),
        ("--versoin", "did you mean '--version'?"),
        ("detect m i --treshold 0.5", "did you mean '--threshold'?"),
        ("detect m i -thresh 0.5", "unknown option '-thresh'"),
        ("train d --prec=f32", "did you mean '--precision'?"),
        ("info m --threshold 0.5", "--threshold does not apply"),
        ("detect", "MODEL is missing"),
        ("detect m", "INPUT is missing"),
        ("info m extra", "unexpected argument 'extra'"),
        ("run m --input x.npy", "--output is missing"),
        ("detect m i --out", "--out needs a value"),
        ("detect m i --json --out o", "--json needs a value"),
        ("detect m i --out=", "--out takes a name"),
        ("train d --resume=yes", "--resume takes no value"),
        ("bench m --tune --no-tune", "contradict"),
    ],
)
def test_wrong_usage(line, message):
    result = kiln(*line.split(), status=2)
    assert message in result.err
    assert "--help" in result.err
    assert result.out == ""


BAD_VALUES = {
    "--batch": ["0", "-1", "+2", " 2", "2x", "1.5", "1e3", "0x10", "99999999999999999999"],
    "--threshold": ["", "1.5", "-0.1", "nan", "0,5", "25%", "0x.8", "."],
    "--size": ["0", "x", "32x", "x32", "32x0", "32x32x3", "32*32", "99999"],
    "--device": ["gpu", "cuda:", "cuda:-1", "cuda:0x", "cpu:0"],
    "--precision": ["f", "f64", "f32|f16", ""],
}


@pytest.mark.parametrize(
    ("option", "value"), [(option, value) for option in BAD_VALUES for value in BAD_VALUES[option]]
)
def test_values_are_checked(option, value):
    message = kiln("detect", "m", "i", option, value, status=2).err
    assert f"{option} takes " in message
    assert f"not '{value}'" in message


def test_both_forms_of_an_option_anywhere(model):
    first = kiln("info", "--size=64x96", model, "--json", "-").json
    assert (first["width"], first["height"]) == (64, 96)
    assert first == kiln("info", model, "--json=-", "--size", "64x96").json


def test_two_dashes_end_the_options(model):
    write_spots("--help.png")
    assert kiln("detect", model, "--json", "-", "--", "--help.png").json["image"] == "--help.png"


def test_json_taken_for_a_flag_spares_the_next_file(model):
    before = Path(write_spots("a.png")).read_bytes()
    assert "overwrite" in kiln("detect", model, "--json", "a.png", "b.png", status=2).err
    assert "overwrite" in kiln("info", model, "--json", f"./{model}", status=2).err
    assert Path("a.png").read_bytes() == before


@pytest.mark.parametrize("line", ["--help", "--version", "devices", "info nano --json -"])
def test_lost_output_is_a_failure(line):
    with open("/dev/full", "w") as full:
        assert "standard output" in kiln(*line.split(), status=1, stdout=full).err


def test_lost_json_is_a_failure():
    Path("full.json").symlink_to("/dev/full")
    assert "cannot write full.json" in kiln("devices", "--json", "full.json", status=1).err
