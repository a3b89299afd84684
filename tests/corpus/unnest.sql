-- Unnesting lists and structs.

CREATE TEMP TABLE t AS SELECT *
FROM (VALUES (1, [10, 20], ['a', 'b', 'c'], {x: 1, y: {w: 'p'}}, [{p: 1, q: 'm'}, {p: 2, q: 'n'}], [[1, 2], [3]],
    {items: [7, 8]}), (2, [], ['d'], {x: 2, y: {w: 'q'}}, [{p: 3, q: 'o'}], [[4]], {items: [9]}),
    (3, NULL, NULL, {x: 3, y: {w: 'r'}}, NULL, NULL, {items: [9]})) v (id, l, words, s, ls, ll, sl)

SELECT unnest([1, 2, 3])

SELECT unnest(l) FROM t

SELECT id, UNNEST(t.l) AS item FROM t

SELECT id, l, unnest(l) FROM t

SELECT unnest(l), unnest(words) FROM t

SELECT unnest(l), unnest(l) FROM t

SELECT unnest(l) + 1, -unnest(l), upper(unnest(words)), unnest(l)::TEXT FROM t WHERE id = 1

SELECT unnest(l) + id, unnest(l) * unnest(l) FROM t

SELECT id, unnest_outer(l) FROM t

SELECT unnest(range(id)), id FROM t

SELECT unnest(string_to_array('a b', ' ')), 1

SELECT unnest([1, NULL]), unnest(arrow_cast([5, 6], 'LargeList(Int32)')), unnest([7, 8]::INT[2])

SELECT unnest([])

SELECT unnest(ll) FROM t

SELECT unnest(unnest(ll)) FROM t

SELECT id, unnest(unnest(ll)) + 1 AS leaf FROM t

SELECT unnest(ll)[1], unnest(ll[1]) FROM t

SELECT unnest(s) FROM t

SELECT id, unnest(s), unnest(l) FROM t

SELECT unnest(s) AS ignored FROM t

SELECT unnest(s.y), unnest(sl.items) FROM t

SELECT unnest({a: 1, b: 'x'})

SELECT unnest(struct(1, 2))

SELECT unnest(ls) FROM t

SELECT unnest(unnest(ls)) FROM t

SELECT unnest(ls)['p'], unnest(ls)['q'] FROM t

SELECT item.p, item.q FROM (SELECT unnest(ls) AS item FROM t)

SELECT * FROM (SELECT unnest(s) FROM t) u

SELECT *, unnest(words) FROM (SELECT id, words FROM t)

SELECT DISTINCT unnest(sl.items) FROM t

SELECT unnest(l) AS item FROM t ORDER BY item DESC LIMIT 1

SELECT unnest(words) FROM t ORDER BY 1 DESC

SELECT unnest(sl.items) AS item, count(*) FROM t GROUP BY item

SELECT unnest(sl.items), sum(id) FROM t GROUP BY 1

SELECT unnest(words), count(*) FROM t GROUP BY unnest(words) HAVING count(*) > 0

SELECT unnest(array_agg(id)) FROM t

SELECT unnest(l), row_number() OVER (ORDER BY id) FROM t

SELECT sum(item) FROM (SELECT unnest(l) AS item FROM t) WHERE item > 10

SELECT id FROM t WHERE id IN (SELECT unnest([1, 3]))

SELECT * FROM unnest([1, 2])

SELECT * FROM unnest([1, 2], ['a'])

SELECT * FROM unnest([1, 2]) AS u

SELECT u.n, w FROM unnest([1, 2], ['a', 'b']) u (n, w) WHERE n > 1

SELECT * FROM unnest({a: 1, b: 2})

SELECT * FROM unnest([{a: 1}, {a: 2}])

SELECT * FROM unnest(unnest([[1], [2, 3]]))

SELECT id, n FROM t, unnest([5, 6]) u (n)

SELECT id, n FROM t LEFT JOIN unnest([1, 2]) u (n) ON id = n

SELECT * FROM unnest((SELECT l FROM t WHERE id = 1)) u (n)
