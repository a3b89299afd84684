SELECT t.id, q.id, bid FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.ts >= q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.ts > q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.ts <= q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.ts < q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF LEFT JOIN quotes q ON t.symbol = q.symbol AND t.ts >= q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF LEFT JOIN quotes q ON q.ts < t.ts AND q.symbol = t.symbol;

SELECT t.id, q.id, bid FROM trades t ASOF LEFT JOIN quotes q ON t.symbol = q.symbol AND t.ts <= q.ts;

SELECT t.id, q.id, bid FROM trades t ASOF LEFT JOIN quotes q ON t.symbol = q.symbol AND t.ts < q.ts;

SELECT t.id, symbol, ts, bid FROM trades t ASOF JOIN quotes q USING (symbol, ts);

-- names
SELECT * FROM trades ASOF LEFT JOIN (SELECT symbol, ts, bid FROM quotes) q USING (symbol, ts);

SELECT t.id, q.id FROM trades t ASOF JOIN quotes q ON t.ts >= q.ts;

SELECT t.id, q.id FROM trades t ASOF LEFT JOIN quotes q ON t.ts < q.ts;

SELECT t.id, q.id FROM trades t ASOF JOIN quotes q
    ON lower(t.symbol) = lower(q.symbol) AND t.ts - INTERVAL '5 seconds' >= q.ts;

SELECT t.symbol, sum(size * bid) FROM trades t ASOF JOIN quotes q USING (symbol, ts)
    WHERE bid > 50 AND size < 80 GROUP BY ALL;

SELECT t.id, bid FROM trades t ASOF LEFT JOIN (FROM quotes WHERE id < 0) q USING (symbol, ts);

SELECT t.id FROM trades t SEMI JOIN quotes q ON t.symbol = q.symbol AND t.size = q.bid;

-- names
SELECT * FROM trades ANTI JOIN quotes USING (symbol);

-- names
PIVOT sales ON g USING sum(n) GROUP BY k;

-- names
PIVOT sales ON g IN ('east', 'west', 'nowhere') USING count(*) GROUP BY k;

-- names
PIVOT sales ON g USING sum(n) AS total, max(x) AS most GROUP BY k, flag;

-- names
PIVOT sales ON g, k USING sum(n) GROUP BY flag;

-- names
PIVOT (SELECT g, k, n FROM sales) ON k USING sum(n) ORDER BY g;

-- names
PIVOT (SELECT g, k FROM sales) ON g;

-- names
WITH wide AS (PIVOT sales ON g USING sum(n) GROUP BY k) SELECT k, east - west AS lead_by FROM wide;

-- names
SELECT * FROM (PIVOT sales ON g IN ('east', 'west') USING avg(x) GROUP BY k) WHERE east > 0;

-- names
SELECT * FROM (SELECT g, k, n FROM sales) PIVOT (sum(n) FOR g IN ('east', 'west' AS other));

-- names
SELECT * FROM (SELECT g, k, n FROM sales) PIVOT (sum(n) AS total, count(n) AS known FOR k IN (1, 2)) p;

-- names
UNPIVOT monthly ON jan, feb, mar INTO NAME period VALUE amount;

-- names
UNPIVOT monthly ON COLUMNS(* EXCLUDE (id));

-- names
WITH tall AS (UNPIVOT monthly ON jan, feb INTO NAME period VALUE amount) SELECT period, sum(amount) AS total
    FROM tall GROUP BY ALL;

-- names
SELECT * FROM monthly UNPIVOT (amount FOR period IN (jan, feb, mar, apr));

-- names
SELECT * FROM monthly UNPIVOT INCLUDE NULLS (amount FOR period IN (jan AS 'January', feb));

-- names
SELECT * FROM monthly UNPIVOT ((early, late) FOR half IN ((jan, feb) AS h1, (mar, apr) AS h2));

SELECT id, n * 2 AS twice, twice + 1 AS odd FROM sales WHERE odd > 10;

SELECT id, n + 100 AS n, n + 1 AS later FROM sales WHERE n < 5;

SELECT g, sum(n) AS total, total * 2 AS twice FROM sales GROUP BY g HAVING twice > 1000;

-- names
FROM monthly;

FROM sales SELECT g, count(*) WHERE flag GROUP BY g ORDER BY ALL;

SELECT k, g, n FROM sales WHERE k + n IS NOT NULL AND g IS NOT NULL ORDER BY ALL DESC;

-- names
SELECT COLUMNS(*) FROM monthly;

-- names
SELECT COLUMNS(* EXCLUDE (id, feb)) FROM monthly;

-- names
SELECT COLUMNS('^(jan|.*r)$'), COLUMNS(['id', 'feb']) FROM monthly;

-- names
-- duckdb: SELECT COLUMNS(lambda c: c LIKE '%a%') FROM monthly
SELECT COLUMNS(c -> c LIKE '%a%') FROM monthly;

-- names
SELECT max(COLUMNS(* EXCLUDE (id))) FROM monthly;

SELECT min(COLUMNS(*)), count(COLUMNS('r$')) + 1 FROM monthly;

SELECT id FROM monthly WHERE COLUMNS('jan|feb') > 3;

SELECT id FROM sales ORDER BY id DESC FETCH FIRST 5 ROWS ONLY;

SELECT id FROM sales ORDER BY id OFFSET 3 ROWS FETCH NEXT ROW ONLY;

-- duckdb: SELECT k FROM sales QUALIFY rank() OVER (ORDER BY k) <= 3
SELECT k FROM sales ORDER BY k FETCH FIRST 3 ROWS WITH TIES;

WITH a AS MATERIALIZED (SELECT g, sum(n) AS total FROM sales GROUP BY g), b AS NOT MATERIALIZED (FROM a) SELECT a.g,
    b.g FROM a JOIN b ON a.total < b.total;

SELECT count(*), count(DISTINCT id) FROM sales TABLESAMPLE (25 ROWS);

SELECT count(*) FROM (SELECT * FROM sales USING SAMPLE 10);

SELECT count(*) FROM (SELECT * FROM sales USING SAMPLE reservoir(1000 ROWS));

SELECT count(*) BETWEEN 1000 AND 2000 FROM (SELECT * FROM readings USING SAMPLE 50 PERCENT (bernoulli));

-- names
SELECT column_name, column_type, min, max, count, null_percentage FROM (SUMMARIZE monthly);

-- names
SELECT column_name, min, max, count FROM (SUMMARIZE SELECT g, d, price FROM sales);

-- names
SELECT column_name, column_type FROM (DESCRIBE monthly);

SELECT column_name FROM (DESCRIBE SELECT g, n + 1 AS later FROM sales) WHERE column_type = 'BIGINT';

FROM monthly WHERE jan > (SELECT 4) UNION ALL FROM monthly WHERE feb > 7;

WITH m AS (FROM monthly WHERE jan > 2) FROM m WHERE id IN (FROM (SELECT id FROM docs) WHERE id > 9);

SELECT column_name, min, max, count FROM (SUMMARIZE FROM monthly WHERE jan > 4);
