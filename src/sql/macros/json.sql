-- The JSON at a path, as `json -> path` gives it. A path is `$.a[0]."b c"`, `/a/0`, one key or an index. `[-1]` is the last item. A path with `*`, or a list of paths, gives a list.
JSON json_extract | json_query(json json, path wildcard) = $json_extract_all(json, path)
JSON json_extract | json_query | json_extract_path | jsonb_extract_path(json json, path path) = $json_extract(json, path)
JSON json_extract | json_extract_path(json json, paths list) =
    CASE WHEN json IS NOT NULL THEN list_transform(paths, path -> json_extract(json, path)) END
-- The same as text, as `json ->> path` gives it: a string has no quotes, and `null` is NULL.
json_extract_string(json json, path wildcard) = list_transform($json_extract_all(json, path), it -> it ->> '$')
json_extract_string | json_extract_path_text | jsonb_extract_path_text(json json, path path) = $json_extract_string(json, path)
json_extract_string | json_extract_path_text(json json, paths list) =
    CASE WHEN json IS NOT NULL THEN list_transform(paths, path -> json ->> path) END
-- The JSON or the text under several keys in turn. `json #> '{a,b}'` and `json #>> '{a,b}'` do the same.
JSON json_extract_path | jsonb_extract_path(json json, key text, keys text…) = $json_extract(json, concat_ws('/', '', key, keys))
json_extract_path_text | jsonb_extract_path_text(json json, key text, keys text…) = json ->> concat_ws('/', '', key, keys)
-- The JSON of the number, string or truth value at a path. NULL for any other value.
json_value(json json, path path) = $json_value(json, path)
-- The same, without a string's quotes.
json_extract_scalar(json json, path path) = $json_value(json, path) ->> '$'
-- Whether the path leads to a value, even to `null`.
json_exists(json json, path path) = CASE WHEN json IS NOT NULL THEN json -> path IS NOT NULL END
-- The list of an object's keys.
json_keys(json json) = $json_keys(json -> '$')
json_keys(json json, path path) = $json_keys(json -> path)
-- The length of an array, and 0 for any other value.
json_array_length | jsonb_array_length(json json) = $json_array_length(json -> '$')
json_array_length(json json, path path) = $json_array_length(json -> path)
-- A row for each item or key, as `unnest` gives them.
JSON json_array_elements | jsonb_array_elements(json json) = unnest(json -> '$[*]')
json_array_elements_text | jsonb_array_elements_text(json json) = unnest(json ->> '$[*]')
json_object_keys | jsonb_object_keys(json json) = unnest(json_keys(json))
-- `OBJECT`, `ARRAY`, `VARCHAR`, `UBIGINT`, `BIGINT`, `DOUBLE`, `BOOLEAN` or `NULL`.
json_type(json json) = $json_type(json -> '$')
json_type(json json, path path) = $json_type(json -> path)
-- `object`, `array`, `string`, `number`, `boolean` or `null`.
json_typeof | jsonb_typeof(json json) = CASE json_type(json) WHEN 'VARCHAR' THEN 'string' WHEN 'UBIGINT' THEN 'number'
    WHEN 'BIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type(json)) END
-- Whether a text is JSON. The other functions fail on one that is not.
json_valid(text text) = $json_valid(text)
-- The text as JSON, without spaces. `text::JSON` keeps them.
JSON json | json_parse(text json) = text -> '$'
-- JSON as plain text.
json_format(json json) = json -> '$'
-- Any value as JSON.
JSON to_json | to_jsonb | json_quote | row_to_json | array_to_json(value as_json) = value
-- An array of the values, or an object of keys and values in turn.
JSON json_array | json_build_array | jsonb_build_array() = '[]'
JSON json_array | json_build_array | jsonb_build_array(items as_json…) = $json_array(items)
JSON json_object | json_build_object | jsonb_build_object() = '{}'
JSON json_object | json_build_object | jsonb_build_object(entries as_json…) = $json_object(entries)
-- An aggregate: an array or an object of a group's values.
JSON AGGREGATE json_group_array | json_agg | jsonb_agg(value) = '[' || string_agg(coalesce(to_json(value), 'null'), ',') || ']'
JSON AGGREGATE json_group_object | json_object_agg | jsonb_object_agg(key, value) =
    '{' || string_agg(to_json(CAST(key AS VARCHAR)) || ':' || coalesce(to_json(value), 'null'), ',') || '}'
