SELECT id, j -> 'kind', j -> 'n', j -> 'who', j -> 'nums', j -> 'missing' FROM docs;

SELECT id, j ->> 'kind', j ->> 'note', j ->> 'score', j ->> 'ok', j ->> 'items' FROM docs;

SELECT id, j -> 'note' FROM docs;

SELECT id, j -> 'who' -> 'geo' ->> 'zip', j -> 'items' -> 0 ->> 'sku', j -> 'nums' ->> -1 FROM docs;

SELECT id, j ->> '$.who.name', j ->> '$.items[1].qty', j ->> '$."b c"', j ->> '/nums/0', j ->> '$.nums[-1]' FROM docs;

SELECT id, j -> '$.items[*].sku', j ->> '$.nums[*]', j ->> '$.who.*' FROM docs;

-- duckdb: SELECT id, j -> '/who/geo', j ->> '/items/0/sku' FROM docs
SELECT id, j #> '{who,geo}', j #>> '{items,0,sku}' FROM docs;

SELECT id, j::json, j::json ->> 'kind', json(j) FROM docs;

SELECT id, (j -> 'n')::INT + 1, (j ->> 'score')::DOUBLE, (j -> 'ok')::BOOLEAN FROM docs;

SELECT id, (j -> 'nums')::INT[] FROM docs;

-- duckdb: SELECT id, (j -> 'who' -> 'geo')::STRUCT(zip INT) FROM docs
SELECT id, (j -> 'who' -> 'geo')::STRUCT<zip INT> FROM docs;

SELECT id, (j -> 'items')::STRUCT(sku VARCHAR, qty INT)[] FROM docs;

SELECT j ->> 'kind', j ->> '$.who.name', sum((j ->> 'n')::INT) FROM docs WHERE (j ->> 'ok') = 'true'
    GROUP BY j ->> 'kind', j ->> '$.who.name';

-- duckdb: SELECT id FROM docs WHERE (j ->> 'kind') = 'buy' AND (j ->> '$.who.name') = 'ann'
SELECT id FROM docs WHERE j ->> 'kind' = 'buy' AND j -> 'who' ->> 'name' = 'ann';

SELECT id, json_valid(raw), CASE WHEN json_valid(raw) THEN raw ->> 'n' END,
    CASE WHEN json_valid(raw) THEN raw ->> 0 END FROM docs;

SELECT id, raw ->> 'n', json_type(raw), json_array_length(raw) FROM docs WHERE json_valid(raw);

-- error: JSON
SELECT raw ->> 'n' FROM docs;

SELECT id, json_extract(j, '$.who'), json_extract(j, '$.nums[*]'), json_extract(j, ['$.n', '$.kind']) FROM docs;

SELECT id, json_extract_string(j, '$.note'), json_extract_string(j, '$.items[*].sku'),
    json_extract_string(j, ['n', 'kind']) FROM docs;

-- duckdb: SELECT id, json_extract(j, '$.who'), json_extract(j, '$.nums[*]'), json_extract(j, 'n'), json_extract_string(j, 'kind') FROM docs
SELECT id, json_query(j, '$.who'), json_query(j, '$.nums[*]'), jsonb_extract_path(j, 'n'),
    jsonb_extract_path_text(j, 'kind') FROM docs;

SELECT id, json_extract_path(j, 'who'), json_extract_path(j, ['n', 'ok']), json_extract_path_text(j, 'kind'),
    json_extract_path_text(j, ['n', 'ok']) FROM docs;

-- duckdb: SELECT id, j -> '/who/geo', j ->> '/who/geo/zip' FROM docs
SELECT id, json_extract_path(j, 'who', 'geo'), json_extract_path_text(j, 'who', 'geo', 'zip') FROM docs;

SELECT id, json_value(j, '$.kind'), json_value(j, '$.n'), json_value(j, '$.who') FROM docs;

-- duckdb: SELECT id, j ->> 'kind', NULL FROM docs
SELECT id, json_extract_scalar(j, '$.kind'), json_extract_scalar(j, '$.who') FROM docs;

SELECT id, json_exists(j, '$.kind'), json_exists(j, '$.items[1]'), json_keys(j), json_keys(j, '$.who') FROM docs;

-- duckdb: SELECT id, json_array_length(j), json_array_length(j, '$.items'), json_array_length(j -> 'nums') FROM docs
SELECT id, json_array_length(j), json_array_length(j, '$.items'), jsonb_array_length(j -> 'nums') FROM docs;

SELECT id, json_type(j), json_type(j, '$.n'), json_type(j, '$.score'), json_type(j, '$."b c"'),
    json_type(j, '$.ok') FROM docs;

-- duckdb: SELECT id, if(json_exists(j, 'n'), 'number', NULL), if(json_exists(j, 'note'), 'string', NULL), lower(json_type(j)) FROM docs
SELECT id, json_typeof(j -> 'n'), jsonb_typeof(j -> 'note'), json_typeof(j) FROM docs;

-- duckdb: SELECT id, unnest(j -> '$.items[*]') FROM docs
SELECT id, json_array_elements(j -> 'items') FROM docs;

-- duckdb: SELECT id, unnest(j ->> '$.items[*].sku') FROM docs
SELECT id, jsonb_array_elements(j -> 'items') ->> 'sku' FROM docs;

-- duckdb: SELECT id, unnest(j ->> '$.nums[*]'), unnest(j ->> '$.nums[*]') FROM docs
SELECT id, json_array_elements_text(j -> 'nums'), jsonb_array_elements_text(j -> 'nums') FROM docs;

-- duckdb: SELECT id, unnest(json_keys(j)), unnest(json_keys(j)) FROM docs
SELECT id, json_object_keys(j), jsonb_object_keys(j) FROM docs;

SELECT id, name, j ->> name FROM docs, unnest(json_keys(j)) u(name);

-- duckdb: SELECT id, json(j), json(j -> 'who') FROM docs
SELECT id, json_parse(j), json_format(j -> 'who') FROM docs;

SELECT id, to_json(s), to_json(n), to_json(x), to_json(flag), to_json(d), json_quote(g) FROM sales;

-- duckdb: SELECT id, to_json(items), to_json(attrs), row_to_json(address), array_to_json(nums) FROM orders
SELECT id, to_jsonb(items), to_json(attrs), row_to_json(address), array_to_json(nums) FROM orders;

SELECT id, json_array(), json_array(n, s, flag), json_object(), json_object('n', n, 'inner', json_object('s', s))
    FROM sales;

-- duckdb: SELECT id, json_array(n, s), json_array(), json_object('g', g), json_object('n', n) FROM sales
SELECT id, json_build_array(n, s), jsonb_build_array(), json_build_object('g', g), jsonb_build_object('n', n)
    FROM sales;

-- duckdb: SELECT g, to_json(list(n ORDER BY id)), to_json(list(s ORDER BY id)), to_json(list(k ORDER BY id)) FROM sales GROUP BY g
SELECT g, json_group_array(n ORDER BY id), json_agg(s ORDER BY id), jsonb_agg(k ORDER BY id) FROM sales GROUP BY g;

-- duckdb: SELECT g, json_group_object(id, n) ->> '7', json_group_object(id, s) ->> '8', len(json_keys(json_group_object(id, k))) FROM sales GROUP BY g
SELECT g, json_group_object(id, n) ->> '7', json_object_agg(id, s) ->> '8', len(json_keys(jsonb_object_agg(id, k)))
    FROM sales GROUP BY g;

-- error: (?i)cast
SELECT from_json(j, '{"n": "INT"}') FROM docs;
