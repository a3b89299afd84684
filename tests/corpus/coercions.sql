-- Where values of different types meet.

CREATE TEMP TABLE t (i8 TINYINT, i32 INT, i64 BIGINT, u32 INT UNSIGNED, u64 BIGINT UNSIGNED, f32 REAL, f64 DOUBLE,
    d DECIMAL(10, 2), wide DECIMAL(30, 10), s TEXT, b BOOLEAN)
AS VALUES (1, 2, 3, 4, 5, 0.5, 1.5, 2.25, 3.125, '7', true), (NULL, NULL, 30, NULL, 50, NULL, 15, NULL, 31, NULL, false)

SELECT i8 + i8, i8 + i32, i32 * i64, i8 + 1, u32 + i32, u32 + u64, u64 + i64, u64 + 1 FROM t

SELECT f32 + f32, f32 + f64, f32 + i64, f32 * 2, f32 + 0.5, f64 * 0.1, f64 + d, f32 * d FROM t

SELECT d + d, d * d, d - wide, d * wide, d + i32, d * i64, d + 0.001, d % 2, -d FROM t

SELECT d / d, d / 2, i32 / d, i64 / i32, 1 / 3.0, wide / 0.5, f64 / i32 FROM t

SELECT i8 = i64, u64 > i32, d = 2.25, f64 = 1.5, d < f32, wide > d, i32 < 2.5 FROM t

SELECT s = 7 FROM t

SELECT i32 + NULL, d * NULL, s = NULL, b AND NULL FROM t

SELECT CASE WHEN b THEN i8 ELSE i64 END, CASE WHEN b THEN i32 ELSE 0.5 END, CASE WHEN b THEN d ELSE wide END FROM t

SELECT CASE WHEN b THEN d ELSE f64 END, CASE WHEN b THEN f32 ELSE 1 END, CASE WHEN b THEN 0.5 ELSE f32 END FROM t

SELECT CASE WHEN b THEN s ELSE 'none' END, CASE WHEN b THEN NULL ELSE u32 END, CASE WHEN b THEN u64 ELSE i32 END FROM t

SELECT CASE WHEN b THEN i32 ELSE '9' END FROM t

SELECT CASE i32 WHEN 2.0 THEN 'a' WHEN i64 THEN 'b' END, CASE f64 WHEN 1.5 THEN 1 END FROM t

SELECT CASE WHEN b THEN [1] ELSE [2.5] END, CASE WHEN b THEN {a: 1} ELSE {a: 2.5} END FROM t

SELECT coalesce(i8, i64), coalesce(i32, 0), coalesce(i32, 0.5), coalesce(d, 0), coalesce(d, wide),
    coalesce(u32, u64) FROM t

SELECT coalesce(f32, f64), coalesce(d, f64), coalesce(f32, 0.5), coalesce(f32, 0), coalesce(NULL, s),
    coalesce(NULL, NULL) FROM t

SELECT coalesce(i32, '5') FROM t

SELECT nullif(i32, 2.0), nullif(f64, 1.5), nullif(d, 0), nvl(i8, i64), nvl(d, 0) FROM t

SELECT greatest(i8, i64), greatest(i32, 2.5), least(d, f64), least(f32, 0.25), greatest(s, 'a') FROM t

SELECT i32 IN (1.5, 2), f64 IN (1.5, 2), d IN (2.25, 1e0), i8 IN (i64, 1), i32 IN ('2', '3'), u64 IN (5, -1) FROM t

SELECT f64 BETWEEN 1 AND 1.5, d BETWEEN f32 AND i64, i32 BETWEEN '1' AND '3' FROM t

SELECT [i8, i64], [i32, 0.5], [f32, f64], [s, 'x'], [d, wide], [NULL, i32] FROM t

SELECT array_has([f64], 1.5), array_append([f64], 0.5), array_position([f64, 2e0], 1.5) FROM t

SELECT 1.5 = ANY ([f64]) FROM t

SELECT i8 FROM t UNION ALL SELECT i64 FROM t

SELECT i32 FROM t UNION ALL SELECT d FROM t

SELECT d FROM t UNION ALL SELECT f64 FROM t

SELECT d FROM t UNION SELECT wide FROM t

SELECT u64 FROM t UNION ALL SELECT i32 FROM t

SELECT u32 FROM t UNION ALL SELECT i8 FROM t UNION ALL SELECT f32 FROM t

SELECT s FROM t UNION ALL SELECT 'literal'

SELECT i32 FROM t UNION ALL SELECT s FROM t

SELECT 1 UNION ALL SELECT 'a'

SELECT NULL UNION ALL SELECT 1 UNION ALL SELECT 2.5

SELECT NULL AS n UNION ALL SELECT NULL

SELECT 0.5 UNION ALL SELECT 1e0

SELECT [1] UNION ALL SELECT [2.5]

SELECT {a: 1, b: 'x'} UNION ALL SELECT {a: 2.5, b: NULL}

SELECT x / 2, arrow_typeof(x) FROM (SELECT 1 AS x UNION ALL SELECT 3e0)

SELECT sum(x), max(x) FROM (SELECT i8 AS x FROM t UNION ALL SELECT d FROM t)

SELECT i32 FROM t INTERSECT SELECT 2

SELECT i64 FROM t EXCEPT SELECT 3.0

SELECT f64 FROM t INTERSECT SELECT 1.5

VALUES (1), (2.5), (NULL)

VALUES (1), (2e0)

VALUES (NULL, 'a'), (1::INT, NULL), (2::SMALLINT, 'b'::TEXT)

VALUES (1.5), (100.125)

VALUES (1), ('2')

VALUES (DATE '2024-01-01'), (TIMESTAMP '2024-01-02 03:04:05')

VALUES ([1]), ([2, 3]), ([]), (NULL)

VALUES ({a: 1}), ({a: 2}), (NULL)

VALUES (NULL), (NULL)

SELECT a.i32, b.d FROM t a JOIN t b ON a.i32 + 0.25 = b.d

SELECT * FROM (SELECT i32 AS k FROM t) a JOIN (SELECT 2::BIGINT AS k) b USING (k)

SELECT i32 FROM t WHERE i32 IN (SELECT 2.0) OR f64 = (SELECT 15)

SELECT f64 FROM t WHERE f64 IN (SELECT 1.5)

SELECT sum(i8), sum(u32), sum(f32), sum(d), sum(wide), avg(i8), avg(f32), avg(d), avg(wide) FROM t

SELECT min(i8), max(u64), min(f32), max(d), min(s), max(b), median(i32), median(d), stddev(wide) FROM t

SELECT sum(d) / count(*), sum(d) * 0.5, avg(d) + f64, 100.0 * sum(i32) / sum(i64) FROM t GROUP BY f64

SELECT lag(d, 1, 0) OVER (ORDER BY i64), lead(f64, 1, 0.5) OVER (ORDER BY i64), sum(d) OVER () FROM t

SELECT sqrt(d), power(d, 2), round(f32), abs(i8), ln(i32), floor(wide) FROM t

SELECT arrow_cast(s, 'Dictionary(Int8, Utf8)') = '7', upper(arrow_cast(s, 'LargeUtf8')), s || d FROM t

SELECT struct([1.5], 2.5e0), arrays_zip([1.5, 2.0], [2.5e0]), map([1.5], [2.5e0]), cast_to_type(2.5e0, 1.5)

SELECT array_has([2.5e0], 1.5), list_has([2.5e0], 1.5), list_append([1, 2], 1.5), array_position([1, 2], 2.0)

SELECT [1, 2] @> NULL, NULL @> [1, 2], [1, 2] <@ NULL
