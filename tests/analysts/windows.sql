SELECT id, list(id ORDER BY level DESC NULLS LAST, id) OVER w, string_agg(level::VARCHAR, ',' ORDER BY id DESC) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS 3 PRECEDING);

SELECT id, first(level ORDER BY step, id) OVER w, last(level ORDER BY step, id) OVER w FROM readings
    WINDOW w AS (PARTITION BY sensor);

SELECT id, first_value(id ORDER BY level, id) OVER (ORDER BY id ROWS BETWEEN 5 PRECEDING AND 5 FOLLOWING) FROM readings;

SELECT id, list(DISTINCT k ORDER BY k) OVER (PARTITION BY g, flag) FROM sales;

SELECT id, sum(level) FILTER (WHERE step > 100) OVER w, count(DISTINCT level) OVER w FROM readings
    WINDOW w AS (ORDER BY id ROWS BETWEEN 9 PRECEDING AND 9 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, sum(level) OVER w, count(*) OVER w, list(level) OVER w FROM readings
    WINDOW w AS (ORDER BY id ROWS CURRENT ROW EXCLUDE CURRENT ROW);

SELECT id, avg(x) OVER (ORDER BY d RANGE BETWEEN INTERVAL '30 days' PRECEDING AND CURRENT ROW EXCLUDE GROUP) FROM sales;

SELECT id, sum(level) OVER w, min(level) OVER w FROM readings
    WINDOW w AS (ORDER BY step ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE TIES);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step DESC NULLS LAST GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE UNBOUNDED PRECEDING EXCLUDE CURRENT ROW);

SELECT id, list(level) OVER w, first_value(level) OVER w, last_value(level) OVER w, nth_value(level, 2) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN CURRENT ROW AND 3 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step GROUPS BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE CURRENT ROW);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING EXCLUDE GROUP);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step DESC NULLS LAST GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE UNBOUNDED PRECEDING EXCLUDE GROUP);

SELECT id, list(level) OVER w, first_value(level) OVER w, last_value(level) OVER w, nth_value(level, 2) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN CURRENT ROW AND 3 FOLLOWING EXCLUDE GROUP);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE GROUP);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step GROUPS BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE GROUP);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING EXCLUDE TIES);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE TIES);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step DESC NULLS LAST GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE TIES);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE UNBOUNDED PRECEDING EXCLUDE TIES);

SELECT id, list(level) OVER w, first_value(level) OVER w, last_value(level) OVER w, nth_value(level, 2) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN CURRENT ROW AND 3 FOLLOWING EXCLUDE TIES);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE TIES);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step GROUPS BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE TIES);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING EXCLUDE NO OTHERS);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE NO OTHERS);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step DESC NULLS LAST GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE NO OTHERS);

SELECT id, sum(level) OVER w, avg(level) OVER w, count(level) OVER w, count(*) OVER w, min(level) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE UNBOUNDED PRECEDING EXCLUDE NO OTHERS);

SELECT id, list(level) OVER w, first_value(level) OVER w, last_value(level) OVER w, nth_value(level, 2) OVER w
    FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN CURRENT ROW AND 3 FOLLOWING EXCLUDE NO OTHERS);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE NO OTHERS);

SELECT id, list(id ORDER BY id) OVER w, first_value(step) OVER w FROM readings WHERE step IS NOT NULL
    WINDOW w AS (PARTITION BY sensor ORDER BY step GROUPS BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE NO OTHERS);
