-- Window functions and QUALIFY.

CREATE TEMP TABLE t (id INT, g TEXT, v INT, d DATE) AS VALUES (1, 'a', 10, '2024-01-01'), (2, 'a', 20, '2024-01-02'),
    (3, 'a', 20, '2024-01-05'), (4, 'b', NULL, '2024-01-06'), (5, 'b', 50, '2024-01-09')

SELECT id, row_number() OVER (ORDER BY id) FROM t

SELECT row_number() OVER () FROM t

SELECT id, rank() OVER (ORDER BY v), dense_rank() OVER (ORDER BY v DESC NULLS LAST) FROM t

SELECT id, percent_rank() OVER (ORDER BY v), cume_dist() OVER (ORDER BY v), ntile(2) OVER (ORDER BY id) FROM t

SELECT id, lag(v) OVER (ORDER BY id), lead(v, 2, -1) OVER (PARTITION BY g ORDER BY id) FROM t

SELECT id, lag(v) IGNORE NULLS OVER (ORDER BY id), lead(v) RESPECT NULLS OVER (ORDER BY id) FROM t

SELECT id, lag(v IGNORE NULLS) OVER (ORDER BY id) FROM t

SELECT id, lead(expr => v, offset => 1, default => 0) OVER (ORDER BY id) FROM t

SELECT id, first_value(v) OVER (PARTITION BY g ORDER BY id), last_value(v) OVER (ORDER BY id),
    nth_value(v, 2) OVER (ORDER BY id) FROM t

SELECT id, count(*) OVER (), count(1) OVER (PARTITION BY g), count(v) OVER (ORDER BY v) FROM t

SELECT id, COUNT(*) OVER (PARTITION BY g ORDER BY id DESC ROWS 1 PRECEDING) + 1 FROM t

SELECT id, count() OVER () FROM t

SELECT id, mean(v) OVER (PARTITION BY g), var_samp(v) OVER () FROM t

SELECT id, sum(v) OVER (PARTITION BY g, v % 20 ORDER BY d DESC, id + 1 NULLS FIRST) FROM t

SELECT id, sum(v) OVER (PARTITION BY 1), sum(v) OVER (ORDER BY 1) FROM t

SELECT id, sum(v) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t

SELECT id, sum(v) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), max(v) OVER (ORDER BY id ROWS CURRENT ROW) FROM t

SELECT id, min(v) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t

SELECT id, sum(v) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM t

SELECT id, sum(v) OVER (RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) FROM t

SELECT id, count(*) OVER (ORDER BY v RANGE BETWEEN 10 PRECEDING AND 5 FOLLOWING) FROM t

SELECT id, count(*) OVER (ORDER BY id::DOUBLE RANGE 1.5 PRECEDING) FROM t

SELECT id, sum(v) OVER (ORDER BY d RANGE BETWEEN INTERVAL '3 days' PRECEDING AND CURRENT ROW) FROM t

SELECT id, sum(v) OVER (ORDER BY d RANGE BETWEEN INTERVAL '1' DAY PRECEDING AND '1 day' FOLLOWING) FROM t

SELECT id, sum(id) OVER (ORDER BY v GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM t

SELECT id, sum(v) FILTER (WHERE id > 1) OVER (ORDER BY id) FROM t

SELECT id, count(*) FILTER (WHERE v = 20) OVER (PARTITION BY g) FROM t

SELECT id, array_agg(v) FILTER (WHERE id <> 2) OVER (ORDER BY id) FROM t

SELECT id, count(DISTINCT v) OVER (PARTITION BY g), sum(DISTINCT v) OVER () FROM t

SELECT id, string_agg(g, '') OVER (ORDER BY id), avg(v::DOUBLE) OVER (ORDER BY id) FROM t

SELECT id, v - avg(v) OVER (), 100 * v / sum(v) OVER (PARTITION BY g), coalesce(lag(v) OVER (ORDER BY id), 0) FROM t

SELECT rank() OVER (ORDER BY id), rank() OVER (ORDER BY id) FROM t

SELECT id, sum(v) OVER w, rank() OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY v)

SELECT id, sum(v) OVER w + 1, max(v) OVER Other FROM t WINDOW w AS (ORDER BY id ROWS 1 PRECEDING), other AS ()

SELECT g, sum(v), rank() OVER (ORDER BY sum(v)), sum(sum(v)) OVER () FROM t GROUP BY g

SELECT g, count(*), sum(count(*)) OVER (ORDER BY g), row_number() OVER (ORDER BY count(*) DESC) FROM t GROUP BY g

SELECT g, rank() OVER (PARTITION BY grouping(g) ORDER BY sum(v)) FROM t GROUP BY ROLLUP (g)

SELECT id, rank() OVER (ORDER BY v), row_number() OVER (ORDER BY v) > 0 FROM (SELECT id, max(v) AS v FROM t GROUP BY id)

SELECT id, sum(v) OVER (ORDER BY id) FROM (SELECT id, max(v) AS v FROM t GROUP BY id) u

SELECT id, sum(v) OVER (ORDER BY id) FROM (SELECT DISTINCT id, v FROM t) u

SELECT g, sum(count(*)) OVER (ORDER BY g) FROM t GROUP BY g

SELECT id FROM t ORDER BY row_number() OVER (ORDER BY d DESC)

SELECT id, rank() OVER (ORDER BY v) AS r FROM t ORDER BY r DESC, id LIMIT 3

SELECT DISTINCT g, max(v) OVER (PARTITION BY g) FROM t

SELECT *, row_number() OVER (PARTITION BY g ORDER BY id) FROM t

SELECT * FROM (SELECT id, rank() OVER (ORDER BY id) FROM t) u

SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY g ORDER BY id DESC) = 1

SELECT id, rank() OVER (ORDER BY v) AS r FROM t QUALIFY r = 2 AND d > '2024-01-02'

SELECT g, sum(v) AS total FROM t GROUP BY g HAVING count(*) > 1 QUALIFY rank() OVER (ORDER BY sum(v), g) = 1

SELECT id, rank() OVER w AS r FROM t WINDOW w AS (ORDER BY id) QUALIFY r < 3 ORDER BY id DESC
