-- Prepared statements: the types of their parameters and columns, and their answers.

CREATE TEMP TABLE t (n INT, x DOUBLE, d DECIMAL(6, 2), s TEXT, day DATE, at TIMESTAMP, f BOOLEAN, l INT[])
AS VALUES (1, 0.5, 1.25, 'a', '2024-01-01', '2024-01-01 12:00:00', true, [1, 2]),
    (2, 1.5, 2.5, 'b', '2024-02-01', '2024-02-01 12:00:00', false, [3])

-- values: [1]
SELECT ?

-- values: ["a", 2.5, true, null]
SELECT ?, ?, ?, ?

-- values: [1, "b"]
SELECT $2 AS second, $1, $2

-- values: [1, 2]
SELECT $1, $1, $2 + 1

-- values: [1]
SELECT ? + 1

-- values: [2, 3]
SELECT ? * ?

-- values: [2]
SELECT -?

-- values: [true]
SELECT NOT ?

-- values: ["a", "b"]
SELECT ? || ?

-- values: [null]
SELECT ? IS NULL

-- values: ["7", "2024-01-01", 1]
SELECT ?::INT, CAST(? AS DATE), TRY_CAST(? AS TEXT)

-- values: ["ab", "cd"]
SELECT upper(?), length(?)

-- values: [-4, 2]
SELECT abs(?), sqrt(?)

-- values: [2, 1]
SELECT substring('hello' FROM ? FOR ?)

-- values: [1]
SELECT n FROM t WHERE n = ?

-- values: [1.5]
SELECT n FROM t WHERE ? < n

-- values: [0.1, 2, "a", true]
SELECT n FROM t WHERE x > ? AND d < ? AND s = ? AND f = ?

-- values: ["2024-01-15", "2024-01-15 00:00:00"]
SELECT n FROM t WHERE day > ? AND at > ?

-- values: [true]
SELECT n FROM t WHERE ?

-- values: [1, 2]
SELECT n + ?, d * ? FROM t

-- values: [1, 2]
SELECT n FROM t WHERE n + ? = ?

-- values: [1, 1]
SELECT n FROM t WHERE n BETWEEN ? AND ?

-- values: [1]
SELECT n FROM t WHERE ? BETWEEN x AND d

-- values: [2, 3]
SELECT n FROM t WHERE n IN (?, ?)

-- values: ["a"]
SELECT n FROM t WHERE ? IN (s, 'z')

-- values: ["a%", "B"]
SELECT n FROM t WHERE s LIKE ? OR s ILIKE ?

-- values: ["^a"]
SELECT n FROM t WHERE s ~ ?

-- values: [1]
SELECT n FROM t WHERE n IS DISTINCT FROM ?

-- values: [null]
SELECT n FROM t WHERE $1 IS NULL OR n = $1

-- values: [3]
SELECT n FROM t WHERE ? = ANY (l)

-- values: [[1, 5]]
SELECT n FROM t WHERE n = ANY (?)

-- values: [1, 3]
SELECT l[?], array_has(l, ?) FROM t

-- values: [1, 2]
SELECT [?, ?]

-- values: [1]
SELECT {a: ?}

-- values: [[1, 2]]
SELECT unnest(?::INT[])

-- values: [1, "yes", "no"]
SELECT CASE WHEN n = ? THEN ? ELSE ? END FROM t

-- values: [1, 5]
SELECT CASE n WHEN ? THEN x ELSE ? END FROM t

-- values: [0, "a"]
SELECT coalesce(n, ?), nullif(s, ?) FROM t

-- values: ["month"]
SELECT date_trunc(?, at) FROM t

-- values: ["1 day"]
SELECT at + ?::INTERVAL FROM t

-- values: [1, 1]
SELECT n FROM t ORDER BY n LIMIT ? OFFSET ?

-- values: [-1]
SELECT n FROM t ORDER BY n * ?

-- values: [0, 0]
SELECT s, count(*) FILTER (WHERE n > ?) FROM t GROUP BY s HAVING sum(d) > ?

-- values: [2]
SELECT n % $1, count(*) FROM t GROUP BY n % $1

-- values: [2]
SELECT sum(n * ?) FROM t

-- values: [0.5]
SELECT percentile_cont(?) WITHIN GROUP (ORDER BY x) FROM t

-- values: [1, 0]
SELECT n, lag(n, ?, ?) OVER (ORDER BY n) FROM t

-- values: [1]
SELECT n FROM t QUALIFY row_number() OVER (ORDER BY n) = ?

-- values: [1]
SELECT a.n, b.n FROM t a JOIN t b ON a.n = b.n + ?

-- values: ["a"]
SELECT n FROM t WHERE n IN (SELECT n FROM t WHERE s = ?)

-- values: [1]
SELECT n FROM t WHERE ? IN (SELECT n FROM t)

-- values: [2]
SELECT n FROM t WHERE (SELECT max(n) FROM t) = ?

-- values: [1]
SELECT n FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.n = t.n AND u.x > ?)

-- values: [1]
SELECT (SELECT max(s) FROM t WHERE n = ?)

-- values: [1]
WITH c AS (SELECT ? AS p) SELECT p, n FROM c, t WHERE n = p

-- values: [3]
WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < ?) SELECT * FROM r

-- values: [7]
SELECT n FROM t UNION ALL SELECT ?

-- values: [1, "a", 2, "b"]
VALUES (?, ?), (?, ?)

-- values: [2]
SELECT * FROM (VALUES (1), (?)) v (n)

-- values: [1, 3]
SELECT * FROM generate_series(?, ?)

-- values: [1, 2]
SELECT n FROM t WHERE n = $2

-- values: [7, "A"]
SELECT o_orderkey, o_totalprice FROM orders WHERE o_orderkey = ? AND o_orderstatus > ?

-- values: [1]
EXPLAIN SELECT n FROM t WHERE n = ?

-- values: [3, "c"]
INSERT INTO t (n, s) VALUES (?, ?)

-- values: [10]
INSERT INTO t (n) SELECT n + ? FROM t WHERE s = 'a'

SELECT n, s FROM t
