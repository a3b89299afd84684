SELECT id, x FROM orders, unnest(nums) u(x);

SELECT id, tag FROM orders o CROSS JOIN LATERAL unnest(o.tags) AS u(tag) WHERE tag <> '';

SELECT id, x FROM orders LEFT JOIN unnest(nums) u(x) ON true;

SELECT id, x, place FROM orders, unnest(nums) WITH ORDINALITY u(x, place);

SELECT id, tag, place FROM orders LEFT JOIN LATERAL unnest(tags) WITH ORDINALITY u(tag, place) ON true;

SELECT item.sku, sum(item.qty) FROM orders, unnest(items) u(item) GROUP BY ALL;

SELECT id, x, tag FROM orders, unnest(nums) a(x), unnest(tags) b(tag);

SELECT id, items[1].sku, items[-1].qty, address.city, o.address.zip, nums[2:3] FROM orders o;

-- names
SELECT id, address.* FROM orders;

-- names
SELECT id, address.* EXCLUDE (street) FROM orders;

-- duckdb: SELECT id, list_transform(nums, lambda x: x + 1), list_filter(nums, lambda x: x > 1) FROM orders
SELECT id, list_transform(nums, x -> x + 1), list_filter(nums, x -> x > 1) FROM orders;

-- duckdb: SELECT id, list_transform(nums, lambda x, i: x * i), list_filter(tags, lambda x, i: i > 1) FROM orders
SELECT id, list_transform(nums, (x, i) -> x * i), list_filter(tags, (x, i) -> i > 1) FROM orders;

SELECT id, list_transform(nums, lambda x: x * k + id), list_filter(items, lambda item: item.qty >= k) FROM orders;

-- duckdb: SELECT id, list_transform(nums, lambda x: list_filter(nums, lambda y: y > x + k)) FROM orders
SELECT id, list_transform(nums, x -> list_filter(nums, y -> y > x + k)) FROM orders;

-- duckdb: SELECT id, list_transform(nums, lambda k: k + 1), list_transform(items, lambda x: upper(x.sku)) FROM orders
SELECT id, list_transform(nums, k -> k + 1), list_transform(items, x -> upper(x.sku)) FROM orders;

-- duckdb: SELECT list_filter(nums, lambda x: x > 2), count(*) FROM orders GROUP BY 1
SELECT list_filter(nums, x -> x > 2), count(*) FROM orders GROUP BY list_filter(nums, x -> x > 2);

-- duckdb: SELECT id FROM orders WHERE len(list_filter(nums, lambda x: x > k)) > 1
SELECT id FROM orders WHERE len(list_filter(nums, x -> x > k)) > 1;

SELECT id, array_transform(nums, lambda x: -x), list_apply(tags, lambda x: len(x)), array_apply(v, lambda x: x / 2),
    apply(nums, lambda x: x IS NULL) FROM orders;

-- duckdb: SELECT id, list_transform(nums, lambda x: x * 2), array_filter(nums, lambda x: x < 3), filter(tags, lambda x: x <> '') FROM orders
SELECT id, transform(nums, x -> x * 2), array_filter(nums, x -> x < 3), filter(tags, x -> x <> '') FROM orders;

-- duckdb: SELECT id, list_max(v) > 7, list_max(v) > 8, list_min(v) < 2, list_min(v) > 2, list_max(v) <= 7 FROM orders
SELECT id, any_match(v, x -> x > 7), array_any_match(v, x -> x > 8), list_any_match(v, x -> x < 2),
    all_match(v, x -> x > 2), none_match(v, x -> x > 7) FROM orders;

SELECT id, list_reduce(nums, lambda a, x: a + x), array_reduce(v, lambda a, x: a * x) FROM orders WHERE len(nums) > 0;

-- duckdb: SELECT id, reduce(nums, lambda a, x: a * 2 + x, id), list_reduce(tags, lambda a, x: a || x, '>') FROM orders
SELECT id, reduce(nums, (a, x) -> a * 2 + x, id), list_reduce(tags, (a, x) -> a || x, '>') FROM orders;

SELECT id, [x * 2 FOR x IN nums], [upper(t) FOR t IN tags IF t <> ''], [x + k FOR x IN nums IF x > k] FROM orders;

SELECT id, list_aggregate(nums, 'sum'), list_aggr(v, 'median'), array_aggregate(nums, 'count'),
    array_aggr(tags, 'max'), aggregate(tags, 'string_agg', '|') FROM orders;

SELECT id, list_value(id, k), list_pack(k), len(nums), length(tags), list_count(nums), list_unique(nums),
    array_unique(tags) FROM orders;

SELECT id, list_first(nums), list_last(nums), list_min(nums), list_reverse_sort(nums), array_reverse_sort(tags)
    FROM orders;

SELECT id, list_select(v, [3, 1]), array_select(nums, [1, 9]) FROM orders;

SELECT id, list_where(v, [true, false, true]), array_where(v, [x > 4 FOR x IN w]) FROM orders;

SELECT id, contains(nums, 2), contains(tags, 'sale'), contains(nums, k) FROM orders;

SELECT id, list_dot_product(v, w), list_inner_product(v, w), list_cosine_similarity(v, w),
    list_cosine_distance(v, w) FROM (SELECT id, [x + 1 FOR x IN v] AS v, [x - 0.5 FOR x IN w] AS w FROM orders);

-- duckdb: SELECT id, list_dot_product(v, w), list_inner_product(v, w), list_cosine_similarity(v, w), list_cosine_distance(v, w) FROM (SELECT id, [x + 1 FOR x IN v] AS v, [x - 0.5 FOR x IN w] AS w FROM orders)
SELECT id, array_dot_product(v, w), array_inner_product(v, w), array_cosine_similarity(v, w),
    array_cosine_distance(v, w) FROM (SELECT id, [x + 1 FOR x IN v] AS v, [x - 0.5 FOR x IN w] AS w FROM orders);

SELECT id, struct_pack(a := id, b := tags), struct_extract(address, 'city'), map_contains(attrs, 'a'),
    map_extract_value(attrs, 'b') FROM orders;

SELECT ARRAY(SELECT DISTINCT k FROM orders WHERE k > 0 ORDER BY k DESC), ARRAY(SELECT id FROM orders WHERE id < 0);

SELECT id, ARRAY(SELECT s.id FROM sales s WHERE s.n = o.id ORDER BY s.id) FROM orders o;

SELECT id, attrs[tags[1]], attrs['a'::VARCHAR], attrs[NULL::VARCHAR] FROM orders;

SELECT map([[1, 2], [3]], ['x', 'y'])[[3]], map([1::TINYINT], [5])[1], map([1::TINYINT], [5])[2],
    map(['a'::VARCHAR], [1])['a'], map([{'k': 1}], [2])[{'k': 1}], map([DATE '2026-01-01'], [3])[DATE '2026-01-01'];

SELECT id, nums[array_position(nums, nums[-1])], substr('abcdef', array_length(nums)), left('abcdef', array_length(nums))
FROM orders;

SELECT list_position([{'a': 1}, NULL, {'a': NULL}, {'a': 2}], item) FROM (VALUES ({'a': 2}), ({'a': 3}), (NULL)) t(item);

SELECT id, count(*) OVER (ORDER BY id::DOUBLE RANGE BETWEEN 1.5e0 PRECEDING AND 1e0 FOLLOWING) FROM orders;
