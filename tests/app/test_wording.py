"""Each interface words the terms of a message, and leaves the rest of it alone."""

import ast
import pickle
from pathlib import Path

import msgspec
import pytest

import recalibrax as rx
from recalibrax.app.cli import parser
from recalibrax.app.config import Config
from recalibrax.app.wording import ASSESS_OPTIONS, KEYS, PHRASES, ApplyWording, AssessWording, wording_of
from recalibrax.host.base.terms import advice, argument, feature, setting, worded

SECTIONS = {"data": {"file": "a.csv"}, "predictions": {"1": "risk"}}
CONFIG = msgspec.convert(SECTIONS | {"outcome": {"column": "status"}}, Config)


@pytest.mark.parametrize(
    ("term", "python", "config", "assess"),
    [
        (argument("floor"), "`floor`", "`update.floor`", "--floor"),
        (argument("predictions[1]"), "`predictions[1]`", "column 'risk'", "column 'risk'"),
        (argument("axs"), "`axs`", "`axs`", "`axs`"),
        (setting("censored", None), "`censored=None`", "`outcome.censored = []`", "--censored with no label"),
        (
            setting("competing", ["a`"]),
            "`competing=['a`']`",
            '`competing = ["a`"]` under [outcome]',
            "--competing 'a`'",
        ),
        (setting("event", 0), "`event=0`", "the key 0 in [predictions]", "--event 0"),
        (setting("firth", True), "`firth=True`", "`update.firth = true`", "`update.firth = true`"),
        (setting("method", "nuts"), "`method='nuts'`", "`posterior.method = 'nuts'`", "`posterior.method = 'nuts'`"),
        (feature("cross_validate"), "rx.cross_validate", "[cross_validation]", "recalibrax run"),
        (advice("floor", "pass `floor=`"), "pass `floor=`", "set `update.floor`", "pass --floor"),
    ],
    ids=range(10),
)
def test_a_term_in_each_interface(term, python, config, assess):
    wordings = None, wording_of(CONFIG), wording_of(CONFIG, AssessWording)
    assert [worded(f"a {term} b", each) for each in wordings] == [f"a {words} b" for words in (python, config, assess)]


def test_apply_has_options_of_its_own():
    template = f"Use {setting('groups')} or {setting('new_group', True)}, or {advice('floor', '')}."
    assert ApplyWording().text(template) == "Use --group or --new-group, or fit again with `update.floor`."


def test_keys_follow_the_sections_that_are_in_use():
    config = msgspec.convert(SECTIONS | {"history": {"file": "h.csv"}, "posterior": {}}, Config)
    template = f"Set {setting('censored', 'lost')} and {setting('groups')}."
    assert wording_of(config).text(template) == 'Set `censored = "lost"` under [history] and `posterior.groups`.'


def test_only_terms_are_worded_and_a_sentence_keeps_its_capital():
    template = f"{argument('event')} has '`floor=` rx.posterior'. {argument('predictions')} has not."
    assert wording_of(CONFIG).text(template) == "Column 'status' has '`floor=` rx.posterior'. Column 'risk' has not."


def test_a_users_control_characters_neither_break_a_term_nor_get_out():
    template = "\x02 " + setting("censored", ["\x03"]) + argument("a\x1fb\x03") + "\x03"
    assert worded(template) == r" `censored=['\x03']``ab`"
    assert wording_of(CONFIG).text(template).isprintable()


def test_an_error_keeps_its_argument_when_it_is_pickled():
    with pytest.raises(rx.InputError) as refused:
        rx.first_transition([1, -2], [1, 0], horizon=1)
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (copy.argument, str(copy)) == ("time", str(refused.value))


def test_every_key_and_option_exists():
    whole = SECTIONS | {"outcome": {"column": "y"}, "history": {"file": "h.csv"}, "posterior": {}}
    config = msgspec.to_builtins(msgspec.convert(whole, Config))
    for key in KEYS.values():
        section, _, name = key.rpartition(".")
        assert name in (config[section] if section else config)
    assert set(ASSESS_OPTIONS) <= set(vars(parser().parse_args(["assess", "a.csv", "--risk", "p", "--outcome", "y"])))


def test_every_feature_and_piece_of_advice_in_the_host_has_words():
    named = {
        node.args[0].value
        for path in (Path(rx.__file__).parent / "host").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("feature", "advice")
        if isinstance(node.args[0], ast.Constant)
    }
    assert named - set(PHRASES) == {"remove_rows"}  # whose words depend on its value
