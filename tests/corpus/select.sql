-- The select list, names, ordering and limits.

CREATE TEMP TABLE t (a INT, b INT, c TEXT) AS VALUES (1, 30, 'x'), (2, 20, 'y'), (3, NULL, 'x'), (4, 20, NULL)

CREATE TEMP TABLE mixed AS SELECT 1 AS "UserId", 'n' AS "Full Name", 2 AS "a.b", {"PageViews": 3} AS "Stats",
    4 AS "dup", 5 AS "DUP", 6 AS "select"

SELECT * FROM region

SELECT * FROM lineitem WHERE l_orderkey = 1

SELECT ALL a, t.b, public.t.c FROM public.t

SELECT alula.public.region.r_name, public.region.r_regionkey, region.r_comment FROM alula.public.region

SELECT region.r_name FROM public.region

SELECT public.region.r_name FROM region

SELECT r_regionkey + 1, upper(r_name) FROM alula.public.region

SELECT r_regionkey + 1 FROM public.region

SELECT R_NAME, Region.R_RegionKey + 1 FROM REGION

SELECT "r_name", `r_regionkey` FROM "region"

SELECT a AS Upper, b "Quoted", c AS 'string', a + 1 bare, 1 AS "with space", 2 AS `Tick` FROM t

SELECT a AS b, b AS a FROM t

SELECT a AS a, t.b AS b FROM t

SELECT a, b, FROM t

SELECT U.a + 1, "u".b FROM t AS U

SELECT "U".a + 1 FROM t "U"

SELECT x + 1, y, z FROM t u (x, y, z)

SELECT * FROM t AS u ("X", Y, z)

SELECT a, a FROM t

SELECT a, t.a, a, b AS a FROM t

SELECT a, a, a + 1, upper( c ), count(*) OVER () FROM t

SELECT 1, 1, 'a', 'a', 1.0

SELECT a + 1, a+1 FROM t

SELECT a AS x, b AS x, c AS x_1 FROM t

SELECT * FROM (SELECT a, a FROM t)

SELECT a_1 FROM (SELECT a, a FROM t) u

SELECT t.a, u.a FROM t, t u WHERE t.a = u.a

SELECT * FROM (SELECT t.a, u.a FROM t, t u WHERE t.a = u.a) v

SELECT * FROM (SELECT t.a, u.a FROM t, t u WHERE t.a = u.a)

SELECT * FROM (SELECT * FROM t, t u, t v WHERE t.a = u.a AND u.a = v.a) w

SELECT *, a + 1, 'k' AS d FROM t

SELECT a * 2, t.* FROM t

SELECT public.t.* FROM public.t

SELECT u.*, t.a FROM t JOIN t u ON t.a = u.a + 1

SELECT * EXCLUDE a FROM t

SELECT * EXCLUDE (a, c) FROM t

SELECT * EXCEPT (b) FROM t

SELECT t.* EXCEPT (a, b), u.* EXCLUDE (c) FROM t, t u WHERE t.a = u.a

SELECT * REPLACE (a * 10 AS a, upper(c) AS c) FROM t

SELECT t.* EXCLUDE (b) REPLACE (b AS a) FROM t

SELECT FROM t

FROM t SELECT a, b

SELECT * FROM mixed

SELECT userid, "Full Name", "a.b", mixed."select" FROM mixed

SELECT USERID + 1, mixed.userId, upper("full name") FROM mixed WHERE userid = 1 ORDER BY UserID

SELECT stats.pageviews, "Stats"."PageViews" + 1, stats['PageViews'] + 2 FROM mixed

SELECT dup, "DUP" FROM mixed

SELECT * EXCLUDE (userid, stats) REPLACE (0 AS "a.b") FROM mixed

SELECT userid, max(UserId) FROM mixed GROUP BY USERID

SELECT userid FROM mixed JOIN (SELECT "UserId" FROM mixed) other USING (userid)

SELECT total FROM (SELECT a AS "Total" FROM t) ORDER BY TOTAL

SELECT "a.b" + 1, length("Full Name"), "UserId"::TEXT FROM mixed

SELECT user, value, name FROM (SELECT 1 AS "user", 2 AS value, 3 AS name)

SELECT DISTINCT b FROM t

SELECT DISTINCT b IS NULL, c FROM t ORDER BY 1, c

SELECT DISTINCT * FROM t

SELECT DISTINCT b AS k FROM t ORDER BY t.b

SELECT DISTINCT ON (c) a, c FROM t ORDER BY c, a DESC

SELECT DISTINCT ON (b, c) * FROM t ORDER BY b DESC, c, a

SELECT DISTINCT ON (a % 2) a + 1, upper(c) FROM t ORDER BY a % 2, a

SELECT DISTINCT ON (k) c AS k, a FROM t ORDER BY k, b LIMIT 2

SELECT DISTINCT ON (c) c FROM t

SELECT DISTINCT ON (c) c, rank() OVER (ORDER BY a) FROM t ORDER BY c, a DESC

SELECT a, b FROM t ORDER BY b, a DESC

SELECT a, b FROM t ORDER BY b DESC, a ASC

SELECT a FROM t ORDER BY b NULLS FIRST, c DESC NULLS LAST

SELECT c, a FROM t ORDER BY 1 DESC, 2

SELECT * FROM t ORDER BY 2, 1

SELECT -a AS a FROM t ORDER BY a

SELECT a AS k FROM t ORDER BY -k

SELECT a AS k FROM t ORDER BY k + b, k

SELECT a + 1 FROM t ORDER BY a + 1 DESC

SELECT c FROM t ORDER BY a % 2, length(c), a

SELECT a FROM t ORDER BY CASE WHEN c = 'y' THEN 0 ELSE 1 END, a, a DESC

SELECT a FROM t ORDER BY 'constant', NULL, a

SELECT a FROM t ORDER BY a LIMIT 2

SELECT a FROM t ORDER BY a LIMIT 2 OFFSET 1

SELECT a FROM t ORDER BY a OFFSET 1 ROW LIMIT 1

SELECT a FROM t ORDER BY a OFFSET 3 ROWS

SELECT a FROM t ORDER BY a LIMIT 1, 2

SELECT a FROM t ORDER BY a LIMIT ALL

SELECT a FROM t ORDER BY a LIMIT NULL OFFSET NULL

SELECT a FROM t ORDER BY a LIMIT 1 + 1 OFFSET 2 - 1

SELECT a FROM t ORDER BY a LIMIT CAST('2' AS INT)

SELECT a FROM t LIMIT 0

(SELECT a FROM t ORDER BY a DESC LIMIT 2) ORDER BY a

((SELECT a FROM t))

(SELECT a FROM t) ORDER BY b, a

SELECT a FROM t FOR UPDATE

SELECT a FROM t;
