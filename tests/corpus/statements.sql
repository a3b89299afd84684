-- Views, a session's tables, SHOW, DESCRIBE and EXPLAIN.

CREATE TEMP TABLE t (a INT NOT NULL, b TEXT, c DECIMAL(5, 2), d DATE)

INSERT INTO t VALUES (1, 'x', 1.5, '2024-01-01'), (2, NULL, 2, NULL)

INSERT INTO t (b, a) VALUES ('y', 1 + 2)

INSERT INTO t SELECT r_regionkey + 10, r_name, 0.25, DATE '2024-02-02' FROM region WHERE r_regionkey < 2

INSERT INTO t (a) WITH c AS (SELECT 20 AS n) SELECT n FROM c

SELECT * FROM t

CREATE TEMP TABLE computed AS SELECT a + 1, upper(b), count(*) FROM t GROUP BY 1, 2

SELECT * FROM computed

CREATE TEMP TABLE repeated AS SELECT a, a FROM t

SELECT * FROM repeated

CREATE TEMP TABLE listed AS VALUES (1, 'a'), (2, NULL)

SELECT column1 + 1, column2 FROM listed

CREATE TEMP VIEW plain AS SELECT a, b, a + 1, length(b) FROM t WHERE a < 10

SELECT * FROM plain

SELECT a * 2, plain.b, "t.a + Int64(1)" FROM plain

SELECT p.a + 1 FROM public.plain p

CREATE TEMP VIEW named (Key, "Total Sum") AS SELECT b, sum(c) FROM t GROUP BY b

SELECT * FROM named

SELECT key, "Total Sum" * 2 FROM named WHERE key IS NOT NULL

CREATE TEMP VIEW layered AS WITH c AS (SELECT a FROM plain) SELECT a FROM c UNION ALL SELECT 0.5

SELECT * FROM layered l JOIN layered r USING (a)

CREATE TEMP VIEW twins AS SELECT a, a, a + 1 FROM t

SELECT * FROM twins

CREATE TEMP VIEW joined AS SELECT * FROM t l JOIN t r ON l.a = r.a + 1

CREATE TEMP VIEW top AS SELECT a FROM t ORDER BY a DESC LIMIT 2

SELECT sum(a) FROM top

CREATE TEMP VIEW "MixedCase" AS VALUES (1)

SELECT column1 + 1 FROM mixedcase

SELECT column1 + 1 FROM "MixedCase"

WITH t AS (SELECT 99 AS a) SELECT a FROM plain

CREATE OR REPLACE TEMP VIEW top (least) AS SELECT min(a) FROM t

DROP VIEW joined

DESCRIBE t

DESC nation

DESCRIBE public.named

SHOW TABLES

SHOW TABLES FROM public LIKE 'p%'

SHOW VIEWS

SHOW SCHEMAS

SHOW COLUMNS FROM t

SHOW FULL COLUMNS IN public.region

SHOW EXTENDED COLUMNS FROM plain

SHOW FUNCTIONS

SHOW FUNCTIONS LIKE 'upper'

SHOW ALL

SHOW ALL VERBOSE

SHOW TIME ZONE

SHOW alula.join

SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'public'

SELECT column_name, data_type, ordinal_position + 1 FROM information_schema.columns WHERE table_name = 'nation'

SELECT count(*), max(queries.elapsed_ms) FROM system.queries

EXPLAIN SELECT a FROM t WHERE a > 1

EXPLAIN VERBOSE SELECT count(*) FROM nation

EXPLAIN ANALYZE SELECT count(*) FROM nation

EXPLAIN ANALYZE VERBOSE SELECT * FROM plain

EXPLAIN FORMAT TREE SELECT a FROM t

EXPLAIN FORMAT INDENT VALUES (1)

EXPLAIN FORMAT PGJSON SELECT a FROM t

EXPLAIN FORMAT GRAPHVIZ SELECT a FROM t

EXPLAIN (ANALYZE, VERBOSE) SELECT a FROM t

EXPLAIN (FORMAT TREE) SELECT a FROM t

EXPLAIN WITH c AS (SELECT a, a FROM t) SELECT * FROM c

USE information_schema

SELECT schema_name, current_schema() FROM schemata

SELECT max(r_name) FROM public.region
