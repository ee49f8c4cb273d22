"""An option means the same in every command that has it."""

from collections import defaultdict

import pytest
import typer

from toolkit.cli.main import app

# Whatever else they share, these name another thing in each command.
HOMONYMS = {"--kind", "--view"}
IDENTICAL = """--json --rectified --map --nearest --reach --stand-off --max-diameter --to-tool --preprocess
--exposure --group --images --protocol --depth-unit --epochs --minutes --batch --device --from-scratch"""
UNITS = {"M": "metres", "MM": "millimetres"}


def leaves(command, words=()):
    if command.params and any(param.name != "help" for param in command.params):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*words, name))


COMMANDS = dict(leaves(typer.main.get_command(app)))
OPTIONS = defaultdict(dict)
for _name, _command in COMMANDS.items():
    for _option in _command.params:
        if _option.param_type_name == "option" and not _option.hidden:
            OPTIONS[_option.opts[0]][_name] = _option
SHARED = sorted(flag for flag, uses in OPTIONS.items() if len(uses) > 1 and flag not in HOMONYMS)


@pytest.mark.parametrize("flag", SHARED)
def test_a_shared_option_takes_the_same_kind_of_value(flag):
    def kind(option):
        if option.is_flag:
            return "switch"
        word = option.metavar or "NAME"
        return {"DIR": "PATH", "FILE": "PATH", "MODEL": "NAME"}.get(word, word)

    kinds = {name: kind(option) for name, option in OPTIONS[flag].items()}
    assert len(set(kinds.values())) == 1, kinds


@pytest.mark.parametrize("flag", IDENTICAL.split())
def test_an_option_that_does_one_thing_is_described_once(flag):
    assert len({(option.help, option.default) for option in OPTIONS[flag].values()}) == 1


def test_every_command_prints_json_and_explains_itself():
    assert OPTIONS["--json"].keys() == COMMANDS.keys()
    assert all(command.help for command in COMMANDS.values())
    for flag, uses in OPTIONS.items():
        for name, option in uses.items():
            assert option.help, f"{name} {flag}"
            assert "Repeatable" in option.help or not option.multiple, f"{name} {flag}"
            assert UNITS.get(option.metavar, "") in option.help, f"{name} {flag}"


@pytest.mark.parametrize("name", [name for name in OPTIONS["--split"] if name.startswith("evaluate")])
def test_scoring_takes_the_same_splits_and_a_count(bt, name):
    assert "choose from train, val, test and all" in bt(*name.split(), "--split", "dev", ok=False).stderr
    assert name in OPTIONS["--count"] and name in OPTIONS["--out"]


@pytest.mark.parametrize("name", OPTIONS["--recipe"])
def test_a_recipe_names_its_own_models(bt, name):
    assert "not both" in bt(*name.split(), "--recipe", "a.yaml", "--model", "joint", ok=False).stderr


@pytest.mark.parametrize(
    "command",
    ["convert a --to coco --out b", "annotate import a", "dataset simulate --kind wood", "export psmnet:a"],
)
def test_a_size_is_read_by_one_rule(bt, command):
    assert "write WIDTHxHEIGHT" in bt(*command.split(), "--size", "640", ok=False).stderr


@pytest.mark.parametrize("name", OPTIONS["--resolution"])
def test_a_resolution_is_read_by_one_rule(bt, name):
    assert "choose 2k, 1080p, 720p, vga" in bt(*name.split(), "--resolution", "4k", ok=False).stderr
