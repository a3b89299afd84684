-- Lists, structs and maps.

CREATE TEMP TABLE t AS SELECT *
FROM (VALUES (1, [10, 20, 30], {x: 1, y: 'a', z: {w: 1.5}}, MAP {'k': 1, 'l': 2}, [{p: 1}, {p: 2}], [[1, 2], [3]]),
    (2, [40], {x: 2, y: 'b', z: {w: 2.5}}, MAP {'k': 3}, [{p: 3}], [[4]])) v (id, l, s, m, ls, ll)

SELECT * FROM t

SELECT [1, 2], ARRAY[3, 4], make_array(5), make_list(6), [], [NULL], [[1], [2, 3]], ['a', NULL]

SELECT [id, id + 1], ARRAY[s.x], [l, l] FROM t

SELECT l[1], l[-1], l[9], l[id], l[id + 1], t.l[2], ll[1][2] FROM t

SELECT l[1:2], l[2:9], l[1:3:2], l[-2:-1], ll[1][1:1] FROM t

SELECT [1, 2, 3][2], (l)[1], make_array(4, 5)[1:1], string_to_array('a,b', ',')[2] FROM t

SELECT l || l, l || 5, 5 || l, ll || l FROM t

SELECT l @> [10], [40] <@ l, l = [40], l < [20] FROM t

SELECT id FROM t WHERE 20 = ANY (l)

SELECT id FROM t WHERE 35 > ALL (l)

SELECT array_length(l), list_length(l), cardinality(ll), array_ndims(ll), array_dims(l), empty(l), array_empty(l) FROM t

SELECT array_has(l, 10), array_contains(l, 40), list_has(l, 0), array_has_all(l, [10]), arrays_overlap(l, [40]) FROM t

SELECT array_append(l, 1), list_push_back(l, 2), array_prepend(3, l), array_concat(l, [4]), list_cat(l, l) FROM t

SELECT array_element(l, 1), list_extract(l, 2), array_slice(l, 1, 2), array_position(l, 20), array_indexof(l, 40) FROM t

SELECT array_sort(l, 'DESC'), array_reverse(l), array_remove(l, 10), array_replace(l, 10, 0), flatten(ll) FROM t

SELECT array_to_string(l, '-'), array_join(l, ','), array_min(l), array_max(l), array_repeat(id, 2) FROM t

SELECT array_distinct([1, 1]), array_union([1], [2]), array_intersect([1, 2], [2]), array_except([1, 2], [2]),
    arrays_zip([1], ['a'])

SELECT range(3), range(1, 10, 4), generate_series(1, 3),
    generate_series(DATE '2024-01-01', DATE '2024-01-03', INTERVAL '1 day')

SELECT {a: 1, b: 'x'}, {'Key': id, "Other": l}, {Mixed: {inner_field: NULL}} FROM t

SELECT struct(1, 'a'), struct(id, l), row(id, 2), named_struct('a', id, 'b', s) FROM t

SELECT struct(id AS Key, 2, 'x' AS label) FROM t

SELECT s.x, s.y, s.z, s.z.w FROM t

SELECT t.s.x, t.s.z.w, u.s.y FROM t, t u WHERE t.id = u.id

SELECT public.t.s.x, alula.public.t.s.y FROM alula.public.t

SELECT s['x'], s['z']['w'], t.s['y'], s.z['w'] + 1, get_field(s, 'z', 'w') FROM t

SELECT ls[1]['p'], ls[2]['p'] + 1 FROM t

SELECT {a: 1}['a'], named_struct('b', id)['b'], struct(5, 6)['c1'] FROM t

SELECT s.x + 1, upper(s.y), -s.z.w FROM t WHERE s.x > 0 ORDER BY s.z.w DESC

SELECT s.y, sum(s.x), max(l[1]) FROM t GROUP BY s.y HAVING min(s.z.w) > 0

SELECT s, count(*) FROM t GROUP BY s

SELECT s.x, s.x, s['x'] FROM t

SELECT * FROM (SELECT s.x, l[1] FROM t) u

SELECT s = s, s IS NULL, {a: 1} = {a: 1}, {a: 1} IN ({a: 2}, {a: 1}) FROM t

SELECT MAP {'a': 1, 'b': 2}, MAP {1: [1]}, MAP {'id': id} FROM t

SELECT MAP {}

SELECT map(['a', 'b'], [1, 2]), make_map('c', 3, 'd', 4), map('e', 5)

SELECT m.k FROM t

SELECT map_keys(m), map_values(m), map_entries(m), map_extract(m, 'k'), element_at(m, 'l'), cardinality(m) FROM t

SELECT array_agg(id ORDER BY id)[1], array_agg(s ORDER BY id DESC), max(l) FROM t

SELECT DISTINCT l FROM t ORDER BY l DESC
