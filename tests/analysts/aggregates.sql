SELECT g, arg_max(s, id), argmax(n, id), max_by(d, id), arg_min(s, id), argmin(n, id), min_by(d, id) FROM sales
    GROUP BY g;

SELECT g, arg_max(id, n * 1000 + id), arg_min(s, n * 1000 + id) FILTER (WHERE flag) FROM sales GROUP BY g;

SELECT g, arg_max(id, n * 1000 + id, 3), min_by(id, n * 1000 + id, 2), max(n, 3), min(s, 2) FROM sales GROUP BY g;

SELECT g, k, arg_max_null(s, id), arg_min_null(n, id) FROM sales GROUP BY g, k;

SELECT g, count_if(flag), countif(n > 10), count_if(x > 0) FILTER (WHERE k = 1) FROM sales GROUP BY g;

-- duckdb: SELECT g, k, bool_and(n > -18) FROM sales GROUP BY g, k
SELECT g, k, every(n > -18) FROM sales GROUP BY g, k;

SELECT g, first(s ORDER BY id), last(n ORDER BY id), first(x ORDER BY id DESC) FILTER (WHERE flag), arbitrary(g)
    FROM sales GROUP BY g;

SELECT g, list(n ORDER BY id), list(DISTINCT k ORDER BY k), list(s ORDER BY id DESC) FILTER (WHERE flag)
    FROM sales GROUP BY g;

SELECT g, listagg(s ORDER BY id), group_concat(n ORDER BY id), string_agg(k ORDER BY id) FROM sales GROUP BY g;

SELECT g, listagg(s, '|' ORDER BY id), group_concat(DISTINCT zone, '; ' ORDER BY zone) FROM sales GROUP BY g;

-- duckdb: SELECT g, listagg(s, '|' ORDER BY id) FROM sales GROUP BY g
SELECT g, listagg(s, '|') WITHIN GROUP (ORDER BY id) FROM sales GROUP BY g;

-- duckdb: SELECT g, map(list(id), list(n)) FROM sales GROUP BY g
SELECT g, map_agg(id, n) FROM sales GROUP BY g;

SELECT g, histogram(k), histogram(s), histogram(d) FILTER (WHERE flag) FROM sales GROUP BY g;

SELECT g, map_keys(histogram(n)), histogram(DISTINCT k) FROM sales GROUP BY g;

-- duckdb: SELECT g, first(n ORDER BY c DESC, n) FROM (SELECT g, n, count(*) c FROM sales WHERE n IS NOT NULL GROUP BY ALL) GROUP BY g
SELECT g, mode(n) FROM sales WHERE n IS NOT NULL GROUP BY g;

-- duckdb: SELECT s FROM sales GROUP BY s ORDER BY count(s) DESC, s LIMIT 1
SELECT mode() WITHIN GROUP (ORDER BY s) FROM sales;

-- duckdb: SELECT g, quantile_disc(n, 0.25), quantile(x, 0.9), quantile_disc(s, 0.5), quantile_disc(d, 0.5), quantile(price, 0.5) FROM sales GROUP BY g
SELECT g, quantile_disc(n, 0.25), quantile(x, 0.9), quantile_disc(s, 0.5), quantile_disc(d), quantile(price)
    FROM sales GROUP BY g;

SELECT g, quantile_disc(n, [0, 0.25, 0.5, 1]), quantile_cont(x, [0.1, 0.5, 0.9]), quantile_cont(n, 0.3)
    FROM sales GROUP BY g;

SELECT g, percentile_disc(0.3) WITHIN GROUP (ORDER BY n), percentile_cont(0.3) WITHIN GROUP (ORDER BY x)
    FROM sales GROUP BY g;

SELECT g, percentile_disc(0.3) WITHIN GROUP (ORDER BY n DESC) FROM sales GROUP BY g;

SELECT percentile_disc([0.25, 0.75]) WITHIN GROUP (ORDER BY n),
    percentile_cont([0.25, 0.75]) WITHIN GROUP (ORDER BY x) FROM sales;

SELECT g, quantile_disc(DISTINCT n, 0.5), quantile_disc(n, 0.5) FILTER (WHERE flag) FROM sales GROUP BY g;

-- duckdb: SELECT abs(quantile_disc(level, 0.5) - 25) < 4, abs(quantile_disc(level, 0.9) - 45) < 4, len(quantile_disc(level, [0.1, 0.9])) FROM readings
SELECT abs(approx_quantile(level, 0.5) - 25) < 4, abs(approx_percentile(level, 0.9) - 45) < 4,
    len(approx_quantile(level, [0.1, 0.9])) FROM readings;

-- duckdb: SELECT g, count(DISTINCT k), count(DISTINCT zone) FROM sales GROUP BY g
SELECT g, approx_count_distinct(k), approx_count_distinct(zone) FROM sales GROUP BY g;

SELECT g, product(k), product(x) FILTER (WHERE id < 20) FROM sales GROUP BY g;

SELECT g, product(k) FROM (SELECT DISTINCT g, k FROM sales) GROUP BY g;

SELECT g, geomean(price), geometric_mean(k), weighted_avg(x, k), wavg(n, price) FROM sales GROUP BY g;

SELECT g, variance(x), variance(DISTINCT n), sem(x), entropy(k), entropy(s) FROM sales GROUP BY g;

SELECT arg_max(s, id), max(n, 2), count_if(flag), first(n), last(n), list(n), listagg(s) FROM sales WHERE id < 0;

SELECT mode(n), histogram(n), quantile_disc(n, 0.5), quantile_disc(n, [0.5]), quantile_cont(x, [0.5]) FROM sales
    WHERE id < 0;

SELECT product(n), geomean(k), wavg(n, k), variance(x), sem(x), entropy(n), approx_count_distinct(n) FROM sales
    WHERE id < 0;

SELECT g, k, count_if(flag), max_by(s, id) FROM sales GROUP BY ROLLUP (g, k) HAVING count_if(flag) > 5;

SELECT id, count_if(flag) OVER w, arg_max(s, id) OVER w, product(k) OVER w, variance(x) OVER w FROM sales
    WINDOW w AS (PARTITION BY g ORDER BY id ROWS 4 PRECEDING);

SELECT id, histogram(k) OVER w, quantile_disc(n, 0.5) OVER w, entropy(k) OVER w FROM sales WINDOW w AS (PARTITION BY g);

SELECT id, first(n) OVER w, last(n) OVER w, list(n) OVER w, listagg(s, '/') OVER w FROM sales
    WINDOW w AS (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING);
