"""Which episodes filtered cloning keeps, and that a user could have written it."""

import ast
import sys
from pathlib import Path

import socialexp
from socialexp.methods import filtered_cloning
from socialexp.methods.filtered_cloning import GoodTurns
from socialexp.pipeline import store
from tests.baselines.counting import Draws, judged, total


def test_it_is_written_with_exported_names_alone():
    nodes = list(ast.walk(ast.parse(Path(filtered_cloning.__file__).read_bytes())))
    assert not any(isinstance(node, ast.Import) for node in nodes)
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module not in sys.stdlib_module_names]
    assert [node.module for node in imports] == ["socialexp"]
    assert {alias.name for alias in imports[0].names} <= set(socialexp.__all__)
    private = [n for n in nodes if isinstance(n, ast.Attribute) and n.attr.startswith("_")]
    assert {node.attr for node in private} <= {n.name for n in nodes if isinstance(n, ast.FunctionDef)}


def kept(stage, keep):
    """The digits of each side that is cloned."""
    store.build([stage])
    replies = [int(one.reply) for one in GoodTurns(judged=stage, keep=keep, private_weight=1).load()]
    return [replies[start : start + 3] for start in range(0, len(replies), 3)]


def test_the_filters_keep_the_agents_turns_of_the_good_sides():
    above, best = (kept(stage := judged(), keep) for keep in ("above_mean", "best"))
    sides = stage.episodes.all_sides()
    totals = [total(side.episode.turns, side.seat) for side in sides]
    assert list(map(sum, above)) == [one for one in totals if one * len(totals) > sum(totals)] != []
    by_seat = [[one for one, side in zip(totals, sides, strict=True) if side.seat == seat] for seat in (0, 1)]
    assert sorted(map(sum, best)) == sorted(map(max, by_seat))


def test_no_side_is_above_the_mean_of_equal_ones():
    assert kept(judged(Draws(among="1")), "above_mean") == []
