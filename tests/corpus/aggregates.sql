-- Aggregates and grouping.

CREATE TEMP TABLE t (id INT, g TEXT, h INT, v INT, x DOUBLE)
AS VALUES (1, 'a', 1, 10, 0.5), (2, 'a', 2, 20, 1.5), (3, 'b', 1, 20, 4), (4, 'b', 1, NULL, NULL), (5, NULL, 2, 50, 8)

SELECT count(*) FROM t

SELECT COUNT(*), count(1), count(v), count(NULL), count('a') FROM t

SELECT count() FROM t

SELECT count(t.*) FROM t

SELECT count(*) + 1, count(*) * 2.5, -count(*), count(*)::TEXT, coalesce(count(*), 0) FROM t

SELECT count(*), count(*), sum(v) FROM t

SELECT count(*), sum(1), max('a')

SELECT count(*), sum(v), min(g), array_agg(v) FROM t WHERE false

SELECT count(DISTINCT v), count(ALL v), sum(DISTINCT v), avg(DISTINCT v), max(DISTINCT g) FROM t

SELECT count(v, g) FROM t

SELECT count(DISTINCT (g, h)) FROM t

SELECT sum(v), avg(v), min(v), max(v), median(v) FROM t

SELECT mean(v), MEAN(x + 1), mean(v) * 2 FROM t

SELECT avg(v), mean(v) FROM t

SELECT var(x), var_samp(v), var_sample(h), var_pop(x), var_population(v), stddev(x), stddev_samp(v), stddev_pop(x)
FROM t

SELECT corr(v, x), covar(v, x), covar_samp(id, x), covar_pop(v, x), regr_slope(v, x), regr_count(v, x) FROM t

SELECT bit_and(v), bit_or(v), bit_xor(v), bool_and(v > 10), bool_or(v > 10), approx_distinct(v) FROM t

SELECT sum(v + 1), sum(v + 2), sum(-v), max(v > 10 AND h = 1), count(v IS NULL), min(v BETWEEN 1 AND 15) FROM t

SELECT count(*) FILTER (WHERE h = 1), sum(v) FILTER (WHERE g = 'a' AND v > 10),
    count(DISTINCT v) FILTER (WHERE id < 4) FROM t

SELECT mean(v) FILTER (WHERE h = 1) FROM t

SELECT g, max(v) FILTER (WHERE h IN (2, 3)), count(v) FILTER (WHERE x::INT > 0) FROM t GROUP BY g

SELECT array_agg(v ORDER BY id DESC), array_agg(g ORDER BY h, id) FROM t

SELECT array_agg(DISTINCT v ORDER BY v NULLS FIRST) FROM t

SELECT array_agg(v ORDER BY id) IGNORE NULLS FROM t

SELECT array_agg(id ORDER BY -id) FILTER (WHERE h = 1) FROM t

SELECT first_value(v ORDER BY id), last_value(v ORDER BY id), nth_value(v, 2 ORDER BY id) FROM t

SELECT g, last_value(v ORDER BY id) IGNORE NULLS, first_value(v ORDER BY id DESC) RESPECT NULLS FROM t GROUP BY g

SELECT last_value(v IGNORE NULLS ORDER BY id) FROM t WHERE id < 5

SELECT sum(v ORDER BY id), any_value(1) FROM t

SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x), percentile_cont(0.25) WITHIN GROUP (ORDER BY x DESC) FROM t

SELECT quantile_cont(0.5) WITHIN GROUP (ORDER BY x), quantile_cont(x, 0.75), percentile_cont(x, 0.1) FROM t

SELECT quantile_cont(x, 0.25 ORDER BY x DESC) FROM t

SELECT g, percentile_cont(0.5) WITHIN GROUP (ORDER BY v + 1) FILTER (WHERE id > 1) FROM t GROUP BY g

SELECT approx_percentile_cont(0.5) WITHIN GROUP (ORDER BY x), approx_percentile_cont(x, 0.5, 100), approx_median(x)
FROM t WHERE id = 3

SELECT approx_percentile_cont_with_weight(h, 0.5) WITHIN GROUP (ORDER BY x) FROM t WHERE id = 3

SELECT g FROM t GROUP BY g

SELECT count(*) FROM t GROUP BY g, h

SELECT t.g, h, sum(v) FROM t GROUP BY g, t.h

SELECT g, h + 1, sum(v) FROM t GROUP BY 1, 2

SELECT upper(g) AS u, count(*) AS n FROM t GROUP BY u

SELECT h % 2 AS h, count(*) FROM t GROUP BY h

SELECT h + v, (h + v) * 2, count(*) FROM t GROUP BY h + v

SELECT upper(g) || h, h * sum(v) FROM t GROUP BY g, h

SELECT CAST(x AS TEXT), count(*) FROM t GROUP BY CAST(x AS TEXT)

SELECT CASE WHEN v > 15 THEN 'high' ELSE 'low' END, count(*) FROM t GROUP BY 1

SELECT 'all', count(*) FROM t GROUP BY 1

SELECT g, g, count(*) FROM t GROUP BY g, g

SELECT * FROM t GROUP BY id, g, h, v, x

SELECT g, h + 1, sum(v), count(*) + 1 FROM t GROUP BY ALL

SELECT upper(g) AS u, max(v) AS top FROM t GROUP BY ALL ORDER BY top, u

SELECT sum(v) FROM t GROUP BY ALL

SELECT g, n FROM (SELECT g, count(*) AS n FROM t GROUP BY g) GROUP BY g

SELECT g, sum(v) FROM t GROUP BY g HAVING sum(v) > 20

SELECT g FROM t GROUP BY g HAVING count(*) > 1 AND g <> 'a'

SELECT g AS k, sum(v) AS total FROM t GROUP BY k HAVING total > 20 AND k IS NOT NULL

SELECT sum(v) FROM t HAVING min(v) = 10

SELECT 1 FROM t HAVING count(*) > 9

SELECT g FROM t GROUP BY g ORDER BY sum(v) DESC

SELECT g, count(*) FROM t GROUP BY g ORDER BY count(*) DESC, g

SELECT g, sum(v) AS v FROM t GROUP BY g ORDER BY v

SELECT sum(v) FROM t GROUP BY g ORDER BY g

SELECT g, mean(v) FROM t GROUP BY g HAVING mean(v) > 15 ORDER BY mean(v) DESC

SELECT DISTINCT count(*) FROM t GROUP BY g

SELECT g, h, sum(v) FROM t GROUP BY ROLLUP (g, h)

SELECT g, h, count(*) FROM t GROUP BY CUBE (g, h)

SELECT g, h, count(*) FROM t GROUP BY GROUPING SETS ((g, h), (g), (h), ())

SELECT g, count(*) FROM t GROUP BY GROUPING SETS ((g), (g))

SELECT g, h, v, count(*) FROM t GROUP BY g, ROLLUP (h), CUBE (v)

SELECT upper(g), h + 1, count(*) FROM t GROUP BY ROLLUP (upper(g), h + 1)

SELECT g AS k, count(*) FROM t GROUP BY ROLLUP (k)

SELECT g, h, grouping(g), grouping(g, h), grouping(h) + 1, sum(v) FROM t GROUP BY CUBE (g, h)

SELECT g, sum(v) FROM t GROUP BY ROLLUP (g) HAVING grouping(g) = 0 OR sum(v) > 0 ORDER BY grouping(g), g

SELECT g, grouping(g) FROM t GROUP BY g

SELECT l_returnflag, sum(l_extendedprice * (1 - l_discount)), avg(l_quantity), count(*) FROM lineitem
WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL '90' DAY GROUP BY 1 ORDER BY 1

SELECT extract(YEAR FROM o_orderdate), min(o_totalprice), count(DISTINCT o_custkey) FROM orders
GROUP BY extract(YEAR FROM o_orderdate)

SELECT count(*), min(o_orderkey), max(o_orderdate) FROM orders
