"""Whole queries: CTEs, set operations, VALUES, ORDER BY and LIMIT, and subqueries of at most one row."""

from collections.abc import Sequence
from dataclasses import replace

from harness.generator.datatypes import Type
from harness.generator.grammar import conditions, selects, sources, values, windows
from harness.generator.grammar.scope import Draw, Scope
from harness.generator.tree.expression import Expression, Literal, Row
from harness.generator.tree.query import Cte, Query, RecursiveCte, SetOperation, Values, WorkingTable
from harness.generator.tree.select import Body, Item, Select
from harness.generator.tree.source import Join, Output, Relation, Source

TABLE_REFERENCES = {2: 6, 3: 28, 4: 26, 5: 16, 6: 10, 8: 10, 11: 2, 15: 2}
SET_OPERATORS = {"UNION ALL": 5, "UNION": 4, "INTERSECT": 1.2, "INTERSECT ALL": 1.2, "EXCEPT": 1.5, "EXCEPT ALL": 2}
CTE_NAMES = ["c", "c", "h", "t1", "t3"]
KEYED_TABLES = {"t1": 5, "t2": 5, "t5": 3, "vacant": 0.3}
MOST_ROWS = 1500


def outermost(scope: Scope) -> Query | None:
    """None if the query has turned out too small or too costly."""
    draw = scope.draw
    draw.largest_source = 0
    size = draw.tables_left = draw.weighted(TABLE_REFERENCES)
    if draw.chance(0.04):
        tree = Query(selects.SelectBuilder(scope, selects.Request(None, has_average=True)).build())
    else:
        tree = query(scope, None)
    return tree if draw.tables_left <= size // 2 and draw.largest_source < MOST_ROWS else None


def query(outer: Scope, types: Sequence[Type] | None, needs_names: bool = False, is_ordered: bool = False) -> Query:
    """Has outputs of the given types, or of any."""
    draw = outer.draw
    is_outermost = outer.parent is None and not needs_names and types is None
    ctes: tuple[Cte | RecursiveCte, ...] = ()
    if draw.tables_left > 1 and draw.chance(0.2 if is_outermost else 0.1):
        outer, ctes = with_clause(outer)
    builder = None
    may_list = not is_outermost and not is_ordered
    form = draw.weighted({"SELECT": 84, "set": 13 * (draw.tables_left > 1), "VALUES": 4 * may_list, "row": may_list})
    if form == "SELECT":
        builder = selects.SelectBuilder(outer, selects.Request(types, needs_names))
        tree = Query(builder.build(), ctes)
    elif form == "set":
        tree = Query(set_operation(outer, types, needs_names), ctes)
    elif form == "VALUES":
        return Query(values_list(outer, types or some_types(draw)), ctes)
    else:
        return Query(without_from(outer, types or some_types(draw)), ctes)
    if not is_ordered and not draw.chance(0.35 if is_outermost else 0.17):
        return tree
    tree = ordered(tree, builder, draw)
    if draw.chance(0.35 if is_outermost else 0.85):
        limit = draw.weighted({0: 0.2, 1: 3, 2: 4, 3: 4, 5: 3, None: 1})
        offset = draw.choice([0, 1, 1, 2]) if limit is None or draw.chance(0.2) else None
        return replace(tree, limit=limit, offset=offset, computes_counts=draw.chance(0.08))
    return replace(tree, breaks_ties=is_outermost and draw.chance(0.3))


def some_types(draw: Draw) -> list[Type]:
    first = Type.INTEGER if draw.chance(0.5) else draw.weighted(draw.theme.types)
    return [first, *(draw.weighted(draw.theme.types) for _ in range(draw.randrange(3)))]


def ordered(tree: Query, builder: selects.SelectBuilder | None, draw: Draw) -> Query:
    """Adds ORDER BY keys, and sometimes DISTINCT ON the first of them."""
    outputs = tree.outputs()
    names = [output.name for output in outputs]
    select = tree.body
    sees_source = isinstance(select, Select) and not select.is_distinct and not select.qualify
    picks_first = sees_source and draw.chance(0.2)
    keys: list[Expression] = []
    for index in draw.sample(range(len(outputs)), min(len(outputs), draw.choice([1, 1, 2]))):
        is_named = names[index] and names.count(names[index]) == 1 and draw.chance(0.6)
        is_named = is_named and (isinstance(select, Select) or names[index] not in names_of_subqueries(select))
        key = Expression(outputs[index].type, names[index] if is_named else str(index + 1))
        if builder and sees_source and draw.chance(0.5):
            reserved = builder.scope.aliases | frozenset(names) | names_of_subqueries(select)
            scope = replace(builder.scope, reserved=reserved)
            scope = replace(scope, expressions=[], allows_subqueries=not picks_first and draw.chance(0.5))
            computed = values.value(scope, scope.some_type(), 1)
            key = key if isinstance(computed, Literal) else computed
        keys.append(key)
    if isinstance(select, Select) and picks_first:
        tree = replace(tree, body=replace(select, distinct_on=tuple(keys[: draw.randint(1, len(keys))])))
    return replace(tree, order=tuple(windows.sort_key(draw, key) for key in keys))


def names_of_subqueries(body: Body) -> frozenset[str]:
    """A subquery without an alias has its column's name. ORDER BY sees that in Alula and PostgreSQL, not in DuckDB."""
    while isinstance(body, SetOperation):
        body = body.left.body
    items = [item for item in body.children() if isinstance(item, Item) and not item.alias]
    return frozenset(node.outputs()[0].name for item in items for node in item.walk() if isinstance(node, Query))


def single_row(outer: Scope, types: Sequence[Type]) -> Query:
    draw = outer.draw
    form = draw.weighted({"aggregate": 10, "first": 5, "keyed": 3, "row": 1})
    if form == "aggregate" or Type.AVERAGE in types:
        scope, ctes = with_clause(outer) if draw.tables_left > 1 and draw.chance(0.1) else (outer, ())
        return Query(selects.SelectBuilder(scope, selects.Request(types, is_aggregate=True)).build(), ctes)
    if form == "row":
        return Query(without_from(outer, types))
    name = draw.weighted(KEYED_TABLES)
    if form == "first" or name in outer.ctes:
        return replace(query(outer, types, is_ordered=True), limit=1)
    draw.tables_left -= 1
    table = Relation(draw.choice(sources.ALIASES), name)
    scope = outer.inner(table.columns())
    wanted = values.value(outer.hiding(table.columns()), Type.INTEGER, 1)
    where = conditions.compare(Expression(Type.INTEGER, f"{table.alias}.id"), "=", wanted)
    return Query(Select(tuple(Item(values.value(scope.clause(0.3), kind, 1)) for kind in types), table, where))


def without_from(outer: Scope, types: Sequence[Type]) -> Select:
    scope = outer.inner()
    where = conditions.condition(scope.clause(0.5), 0) if outer.draw.chance(0.2) else None
    return Select(tuple(Item(values.value(scope.clause(0.4), kind)) for kind in types), where=where)


def values_list(outer: Scope, types: Sequence[Type]) -> Values:
    draw = outer.draw
    scope = outer.inner().clause(0.1)

    def field(kind: Type, is_first: bool) -> Expression:
        drawn = values.value(scope, kind, 1) if draw.chance(0.2) else values.constant(draw, kind)
        return drawn if is_first else values.or_null(draw, drawn, 0.12)

    return Values(tuple(Row(tuple(field(kind, row == 0) for kind in types)) for row in range(draw.randint(1, 4))))


def set_operation(outer: Scope, types: Sequence[Type] | None, needs_names: bool) -> SetOperation:
    draw = outer.draw
    operator = draw.weighted(SET_OPERATORS)
    # Wide rows would rarely match.
    types = types or some_types(draw)[: 3 if operator.startswith("UNION") else draw.choice([1, 1, 2])]

    def side() -> Query:
        if draw.tables_left > 1 and draw.chance(0.2):
            return Query(set_operation(outer, types, needs_names))
        return query(outer, types, needs_names)

    draw.tables_left -= 1
    left = side()
    draw.tables_left += 1
    return SetOperation(operator, left, side())


def with_clause(outer: Scope) -> tuple[Scope, tuple[Cte | RecursiveCte, ...]]:
    """Returns the scope in which the CTEs are known, too."""
    draw = outer.draw
    is_recursive = draw.chance(0.3)
    ctes: list[Cte | RecursiveCte] = []
    # The query itself needs tables too.
    kept_back = draw.tables_left // 2 + 1
    draw.tables_left -= kept_back
    for index in range(draw.choice([1, 1, 2, 3]) if draw.tables_left > 1 else 1):
        # Under RECURSIVE a name is known before its definition, so it must not shadow another.
        name = draw.fresh_name("c") if is_recursive else draw.choice(CTE_NAMES)
        if any(cte.name == name for cte in ctes):
            continue
        if is_recursive and (index == 0 or draw.chance(0.3)):
            ctes.append(recursive_cte(outer, name))
        else:
            body = query(outer, None, needs_names=True)
            renamed = draw.column_names([output.type for output in body.outputs()]) if draw.chance(0.3) else ()
            ctes.append(Cte(name, body, renamed))
        outer = replace(outer, ctes={**outer.ctes, name: ctes[-1]})
    draw.tables_left += kept_back
    return outer, tuple(ctes)


def recursive_cte(outer: Scope, name: str) -> RecursiveCte:
    draw = outer.draw
    operator = draw.choice(["UNION", "UNION ALL"])
    is_cyclic = operator == "UNION" and draw.chance(0.5)
    types = [Type.INTEGER] * draw.randint(1, 2) if is_cyclic else some_types(draw)[:2]
    names = ("n", *draw.column_names(types))
    table = WorkingTable(tuple(map(Output, names, [Type.INTEGER, *types])))
    clause = sources.FromClause(outer)
    previous = Relation(clause.alias(name), name, table)
    source: Source = previous
    if draw.chance(0.5):
        other = clause.relation(outer.hiding(previous.columns()))
        sides = (previous.columns(), other.columns())
        on = clause.link(outer.inner(sides[0] + sides[1]), sides, must_equal=True)
        source = Join(draw.choice(["INNER", "INNER", "LEFT"]), previous, other, on, selectivity=0.5)
    scope = outer.inner(source.columns())
    where = conditions.condition(scope.clause(0.7), 0) if draw.chance(0.35) else None
    step = Select(tuple(Item(values.value(scope.clause(0.25), kind, 1)) for kind in types), source, where)
    anchor = recursion_anchor(outer, types)
    return RecursiveCte(name, table, anchor, step, f"{previous.alias}.n", operator, draw.randint(1, 3), is_cyclic)


def recursion_anchor(outer: Scope, types: Sequence[Type]) -> Select:
    if outer.draw.chance(0.4):
        return without_from(outer, types)
    table = sources.FromClause(outer).relation(outer)
    scope = outer.inner(table.columns())
    items = tuple(Item(values.value(scope, kind, 1)) for kind in types)
    return Select(items, table, selects.where_clause(scope, table))
