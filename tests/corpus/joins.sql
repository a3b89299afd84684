-- Joins, derived tables, table functions and VALUES.

CREATE TEMP TABLE a (k INT, x TEXT) AS VALUES (1, 'a1'), (2, 'a2'), (2, 'a3'), (NULL, 'a4')

CREATE TEMP TABLE b (y TEXT, k INT) AS VALUES ('b1', 2), ('b2', 3), ('b3', NULL)

CREATE TEMP TABLE c (k INT, x TEXT, z INT) AS VALUES (2, 'a2', 7), (3, 'c', 8)

SELECT * FROM a, b

SELECT * FROM a CROSS JOIN b CROSS JOIN c

SELECT * FROM a JOIN b ON a.k = b.k

SELECT x, y FROM a INNER JOIN b ON a.k < b.k AND x <> 'a3'

SELECT * FROM a LEFT JOIN b ON a.k = b.k

SELECT * FROM a LEFT OUTER JOIN b ON a.k = b.k AND x = 'a2' WHERE y IS NULL

SELECT * FROM a RIGHT JOIN b ON a.k = b.k

SELECT a.k + b.k, y FROM a RIGHT OUTER JOIN b ON false

SELECT * FROM a FULL JOIN b ON a.k = b.k

SELECT coalesce(a.k, b.k), x, y FROM a FULL OUTER JOIN b ON a.k + 1 = b.k

SELECT x, y FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k

SELECT x, y FROM a JOIN b ON a.k = b.k OR b.k IS NULL

SELECT x, y FROM a JOIN b

SELECT * FROM a LEFT SEMI JOIN b ON a.k = b.k

SELECT * FROM a LEFT ANTI JOIN b ON a.k = b.k

SELECT * FROM a RIGHT SEMI JOIN b ON a.k = b.k

SELECT * FROM a RIGHT ANTI JOIN b ON a.k = b.k

SELECT * FROM a LEFT SEMI JOIN b USING (k)

SELECT * FROM a RIGHT ANTI JOIN b USING (k)

SELECT * FROM a JOIN b USING (k)

SELECT * FROM b JOIN c USING (k)

SELECT k, a.k, b.k FROM a JOIN b USING (k)

SELECT k + 1, x FROM a JOIN b USING (k) ORDER BY k, x

SELECT a.k, b.k FROM a FULL JOIN b USING (k)

SELECT a.*, b.* FROM a JOIN b USING (k)

SELECT * FROM a LEFT JOIN b USING (k)

SELECT k, count(y) FROM a LEFT JOIN b USING (k) GROUP BY k

SELECT * FROM a JOIN c USING (k, x)

SELECT * FROM a JOIN c USING (x)

SELECT * FROM a JOIN b USING (k) JOIN c USING (k)

SELECT * FROM a NATURAL JOIN c

SELECT * FROM a NATURAL LEFT JOIN b

SELECT * FROM a NATURAL JOIN (SELECT 1 AS other)

SELECT * FROM a LEFT JOIN (b JOIN c ON b.k = c.k) ON a.k = b.k

SELECT * FROM (a JOIN b ON a.k = b.k) JOIN c ON c.k = b.k

SELECT j.x, j.y FROM (a JOIN b ON a.k = b.k) AS j

SELECT * FROM (a JOIN b ON a.k = b.k) j (p, q, r, s)

SELECT a.x, y, z FROM a, b LEFT JOIN c ON b.k = c.k WHERE a.k = 1

SELECT l.x, r.x FROM a l JOIN a r ON l.k = r.k AND l.x < r.x

SELECT r_name, count(*) FROM region, nation, supplier
WHERE r_regionkey = n_regionkey AND n_nationkey = s_nationkey GROUP BY r_name

SELECT * FROM (SELECT k + 1, x FROM a)

SELECT k + 1, a.x FROM (SELECT k, x FROM a)

SELECT n + 1 FROM (SELECT k AS n FROM a)

SELECT n + 1, d.m FROM (SELECT k, x FROM a) AS d (n, m)

SELECT "count(*)" + 1 FROM (SELECT count(*) FROM a)

SELECT * FROM (SELECT 1 AS p), (SELECT 2 AS q)

SELECT * FROM (SELECT * FROM (SELECT k FROM a WHERE k > 1) i) o

SELECT * FROM a, LATERAL (SELECT y FROM b WHERE b.k = a.k) l

SELECT * FROM a CROSS JOIN LATERAL (SELECT count(*) FROM b WHERE b.k = a.k) l

SELECT x, y FROM a LEFT JOIN LATERAL (SELECT y FROM b WHERE b.k = a.k) l ON true

SELECT x, y FROM a JOIN LATERAL (SELECT y FROM b WHERE b.k > a.k) l ON y <> 'b1'

SELECT * FROM a, LATERAL (SELECT 1 AS one) l

VALUES (1, 'a'), (2, 'b')

VALUES (1 + 1, upper('a'), -3)

VALUES ROW(1, 2), ROW(3, 4)

VALUES (2), (1), (3) ORDER BY column1 DESC LIMIT 2

VALUES (2, 'a'), (1, 'b') ORDER BY 1

SELECT column1 + 1, column2 FROM (VALUES (1, 'a'))

SELECT v.column1 * 2 FROM (VALUES (1), (2)) v

SELECT * FROM (VALUES (1, 'a')) AS v (n, "S")

SELECT * FROM VALUES (1, 2), (3, 4)

SELECT * FROM generate_series(1, 3)

SELECT value + 1 FROM range(3)

SELECT sum(value), max(value) FROM generate_series(10, 1, -3)

SELECT value * 2 FROM GENERATE_SERIES(2)

SELECT r.value, n FROM range(2) r, range(1, 1 + 2) AS s (n)

SELECT * FROM range(NULL)

SELECT * FROM generate_series(DATE '2024-01-01', DATE '2024-01-03', INTERVAL '1 day')

SELECT * FROM range(TIMESTAMP '2024-01-01', TIMESTAMP '2024-01-02', INTERVAL '12 hours')

SELECT x, value + 1 FROM a, LATERAL generate_series(1, 2)
