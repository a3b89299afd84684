"""What all nodes share: rendering, walking and substitution."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from harness.generator.dialects import Dialect

Element = TypeVar("Element")


class InvalidTree(Exception):
    """The shrinker has removed something that the rest of the tree needs."""


@dataclass(frozen=True)
class Context:
    """The dialect, and what an expression needs to know of the SELECT that holds it."""

    dialect: Dialect
    tie_breakers: tuple[str, ...] = ()
    """Sort keys on which only identical rows are equal."""
    aliases: Mapping[str, "Node"] = field(default_factory=dict)

    @property
    def is_postgres(self) -> bool:
        return self.dialect is Dialect.POSTGRES


@dataclass(eq=False)
class Node:
    """Never changed once built. Equality is identity, so a node that is used in two places is replaced in both."""

    def sql(self, context: Context) -> str:
        raise NotImplementedError

    def simpler(self) -> Iterator["Node"]:
        """The boldest come first. They need not be valid, but the valid ones must have one right answer."""
        return iter(())

    def children(self) -> Iterator["Node"]:
        for value in vars(self).values():
            for element in value if isinstance(value, tuple) else (value,):
                if isinstance(element, Node):
                    yield element

    def walk(self) -> list["Node"]:
        """This node and all below it, each once, breadth first."""
        nodes = [self]
        seen = {self}
        for node in nodes:
            for child in node.children():
                if child not in seen:
                    seen.add(child)
                    nodes.append(child)
        return nodes


def substitute(value: Any, replacements: dict[Node, Node]) -> Any:
    """A copy of a tree with some nodes replaced. Each copied node joins `replacements`, so shared nodes stay shared."""
    if isinstance(value, tuple):
        return tuple(substitute(element, replacements) for element in value)
    if not isinstance(value, Node):
        return value
    if value not in replacements:
        fields = {name: substitute(child, replacements) for name, child in vars(value).items()}
        replacements[value] = value if fields == vars(value) else replace(value, **fields)
    return replacements[value]


def without(elements: tuple[Element, ...], index: int) -> tuple[Element, ...]:
    return elements[:index] + elements[index + 1 :]


def without_each(elements: tuple[Element, ...]) -> Iterator[tuple[Element, ...]]:
    return (without(elements, index) for index in range(len(elements)))


def listed(nodes: tuple[Node, ...], context: Context) -> str:
    return ", ".join(node.sql(context) for node in nodes)
