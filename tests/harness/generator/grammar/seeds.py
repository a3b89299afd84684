"""From a seed to its query."""

from harness.generator.grammar import arithmetic, queries, scans
from harness.generator.grammar.scope import Draw, Scope, Swarm
from harness.generator.grammar.themes import ARITHMETIC, SCANS, theme_of, zone_of
from harness.generator.tree.query import Query


def generate(seed: int, attempt: int = 0, is_swarm: bool = False) -> Query:
    theme = theme_of(seed)
    draw = Draw(f"{seed} {attempt}")
    while True:
        if is_swarm:
            draw = Swarm(str(draw.random()))
        draw.theme = theme
        draw.has_zone = zone_of(seed) is not None
        if theme is SCANS:
            return scans.query(Scope(draw))
        if theme is ARITHMETIC:
            return arithmetic.query(Scope(draw))
        if tree := queries.outermost(Scope(draw)):
            return tree
