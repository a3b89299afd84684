-- A list of what a lambda makes of each item: `x -> x + 1`, or with the position from 1 `(x, i) -> x * i`. Also `lambda x: x + 1`, and `[x + 1 FOR x IN list IF x > 0]`.
BINDER list_transform | array_transform | list_apply | array_apply | apply | transform(list, lambda)
-- The items for which a lambda is true.
BINDER list_filter | array_filter | filter(list, lambda)
-- Whether a lambda is true for any item, for all, or for none.
BINDER any_match | array_any_match | list_any_match(list, lambda)
BINDER all_match(list, lambda)
BINDER none_match(list, lambda)
-- Combines the items in turn, by a lambda such as `(total, x) -> total + x`. It starts from the first item, or from `initial`.
BINDER list_reduce | array_reduce | reduce(list, lambda)
BINDER list_reduce | array_reduce | reduce(list, lambda, initial)
-- What the aggregate of that name gives for the items, as in `list_aggregate(prices, 'median')`.
BINDER list_aggregate | list_aggr | array_aggregate | array_aggr | aggregate(list, name, arguments…)
-- A list of the values.
list_value | list_pack(items…) = make_array(items)
-- The items of a list, as for `len`.
length(list list) = array_length(list)::INT
-- How many items are not NULL, and how many distinct ones there are of those.
list_count(list list) = array_length(array_compact(list))::BIGINT
list_unique | array_unique(list list) = array_length(array_distinct(array_compact(list)))::BIGINT
-- The first, last or least item.
list_first(list list) = list[1]
list_last(list list) = list[-1]
list_min(list list) = array_min(list)
-- The list in descending order, with NULLs last.
list_reverse_sort | array_reverse_sort(list list) = array_sort(list, 'DESC', 'NULLS LAST')
-- The items at some positions, or those for which a second list has true.
list_select | array_select(list list, positions list) =
    CASE WHEN list IS NOT NULL THEN list_transform(positions, at -> list[at]) END
list_where | array_where(list list, conditions list) = $list_where(list, conditions::BOOLEAN[])
-- Whether a list has an item.
contains(list list, item) =
    CASE WHEN len(list) = 0 OR list IS NOT NULL AND item IS NOT NULL THEN array_has(list, item) IS TRUE END
-- The sum of the products of two lists' items, and the cosine of the angle between the lists.
list_dot_product | list_inner_product | array_dot_product | array_inner_product(a list, b list) = inner_product(a, b)
list_cosine_similarity | array_cosine_similarity(a list, b list) = 1 - cosine_distance(a, b)
-- One less that cosine.
list_cosine_distance | array_cosine_distance(a list, b list) = cosine_distance(a, b)
-- A struct, as in `struct_pack(a := 1, b := 'x')`.
BINDER struct_pack(fields…)
-- A field of a struct.
struct_extract(value, name text) = get_field(value, name)
-- Whether a map has a key, and the value for a key.
map_contains(entries map, key) = array_has(map_keys(entries), key)
map_extract_value(entries map, key) = map_values(entries)[array_position(map_keys(entries), key)::BIGINT]
