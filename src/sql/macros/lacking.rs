//! Functions of other engines that Alula does not have, each with what serves in their place.

const LACKING: [(&str, &str); 24] = [
    ("from_json json_transform json_transform_strict", "cast JSON, as in j::JSON::STRUCT<a INT, b VARCHAR[]>"),
    (
        "json_each jsonb_each json_each_text jsonb_each_text json_tree",
        "write FROM t, unnest(json_keys(j)) k, and j -> k",
    ),
    ("json_set jsonb_set json_insert json_replace json_remove json_merge_patch", "build the result with json_object"),
    ("json_contains", "compare what ->> extracts, or use json_exists"),
    ("hash md5_number xxhash64 sha1 crc32 checksum", "use md5 or sha256"),
    ("mad", "take median(abs(x - m)) with m from a subquery"),
    ("approx_top_k approx_most_frequent", "use histogram, or GROUP BY with ORDER BY count(*) DESC and LIMIT"),
    ("fsum kahan_sum sumkahan", "use sum, of a DECIMAL if it must be exact"),
    ("favg", "use avg"),
    ("date_parse parse_datetime str_to_date", "use strptime, with a format such as '%Y-%m-%d %H:%M:%S'"),
    ("format_datetime format_date format_timestamp", "use strftime or to_char"),
    ("make_interval", "multiply intervals, as in n * INTERVAL '1 day'"),
    ("getdate sysdate clock_timestamp statement_timestamp", "use now()"),
    ("convert_timezone convert_tz", "use timezone or AT TIME ZONE"),
    ("to_number", "use CAST or TRY_CAST"),
    ("try", "use TRY_CAST, try_strptime or nullif"),
    ("isnull", "use coalesce, or IS NULL"),
    ("charindex locate", "use strpos(text, part)"),
    ("sequence", "use generate_series"),
    ("slice", "write list[from:to]"),
    ("explode", "use unnest"),
    ("generate_subscripts", "write unnest(list) WITH ORDINALITY"),
    ("struct_insert struct_update", "write a new struct, as in {'a': s.a, 'b': 2}"),
    ("setseed", "random() takes no seed; order by md5 of a key for a repeatable draw"),
];

pub fn advice_on(function: &str) -> Option<&'static str> {
    LACKING.into_iter().find(|(names, _)| names.split(' ').any(|name| name == function)).map(|(_, advice)| advice)
}
