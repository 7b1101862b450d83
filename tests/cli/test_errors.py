"""Each caller sees its own name for an argument."""

from pathlib import Path

import jax
import pytest

import compsearch_jax as cs


def test_a_readers_error_keeps_its_type_and_its_argument(command):
    Path("rows.csv").write_text("anchor,near,far\n0,1,2\n1,2,3\n")
    assert (
        "rows.csv: --columns 'zz' names no" in command("embed rows.csv --columns zz", status=2).err
    )
    with pytest.raises(cs.BadArgument, match=r"^rows\.csv: columns 'zz' names no") as raised:
        cs.read_judgments("rows.csv", columns="zz")
    assert raised.value.argument == "columns"


def test_advice_is_spelt_as_the_caller_would_type_it(command):
    assert "--epsilon needs --stop volume" in command("simulate --epsilon 0.1", status=2).err
    with pytest.raises(cs.BadArgument, match='epsilon needs stop="volume"'):
        cs.sweep(jax.random.key(0), epsilon=0.1)


def test_a_users_text_is_never_taken_for_an_argument(command):
    Path("items.csv").write_text("x,y\n1,stop='top'\n2,dim= 3\n")
    assert "stop='top'" in command("simulate items.csv --id-column x", status=2).err
