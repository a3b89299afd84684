-- Operators, predicates and conditional expressions.

CREATE TEMP TABLE t (a INT, b BIGINT, s TEXT, f BOOLEAN)
AS VALUES (1, 10, 'apple', true), (2, NULL, 'Banana', false), (3, 30, NULL, NULL), (NULL, 4, '50%_off', true)

SELECT a + b, a - b, a * b, b / a, b % a FROM t

SELECT -a, +b, -(a + b), - -a, -a * b FROM t

SELECT (a + 1) * 2, a + 1 * 2, a - (b - 1), (a - b) - 1, ((a)) FROM t

SELECT 7 / 2, -7 / 2, 7 % -2, 7.0 / 2, 7 / 2e0, 1.5 * 1.5, 1.25 + 1, 5.5 % 2

SELECT a & 1, a | 4, a ^ 3, a << 2, b >> 1 FROM t

SELECT 5 XOR 3

SELECT a = 1, a <> 1, a < 2, a <= 2, a > 2, a >= 2 FROM t

SELECT a != 1, a == 2, a <=> NULL, b <=> 10 FROM t

SELECT f AND a > 1, f OR a > 1, NOT f, NOT NOT f, NOT (f AND a = 1) FROM t

SELECT a = 1 OR a = 2 AND f, (a = 1 OR a = 2) AND f, NOT a = 1 FROM t

SELECT a = 1 OR a = 2 OR a = 3 OR a = 4 OR a = 5, a > 0 AND b > 0 AND f AND s > 'a' AND a < 9 FROM t

SELECT NULL AND false, NULL OR true, NOT NULL, NULL = NULL, NULL + 1, -NULL

SELECT a IS NULL, s IS NOT NULL, a + b IS NULL, NULL IS NULL FROM t

SELECT f IS TRUE, f IS FALSE, f IS UNKNOWN, f IS NOT TRUE, f IS NOT FALSE, f IS NOT UNKNOWN FROM t

SELECT (a > 1) IS TRUE, NULL IS UNKNOWN FROM t

SELECT a IS DISTINCT FROM 1, b IS NOT DISTINCT FROM NULL, a IS DISTINCT FROM b FROM t

SELECT a BETWEEN 1 AND 2, a NOT BETWEEN 2 AND b, s BETWEEN 'a' AND 'b', a + 1 BETWEEN 1.5 AND 3.5 FROM t

SELECT a IN (1, 2), a NOT IN (1, 2), a IN (1, NULL), a NOT IN (1, NULL), a IN (b, 3) FROM t

SELECT s IN ('apple', 'x'), a IN (1), a + 1 IN (2, 3, 4, 5, 6), NULL IN (1) FROM t

SELECT s LIKE 'a%', s NOT LIKE '%a', s ILIKE 'b%', s NOT ILIKE '_PPLE', s LIKE s FROM t

SELECT s LIKE '50\%\_%', s LIKE '%\%%' ESCAPE '\', s LIKE NULL FROM t

SELECT s ~~ 'a%', s ~~* 'b%', s !~~ 'a%', s !~~* 'b%' FROM t

SELECT s ~ '^a', s ~* '^b', s !~ 'e$', s !~* 'E$' FROM t

SELECT s SIMILAR TO '(a|B)%', s NOT SIMILAR TO 'ap+l_', s SIMILAR TO 'app' FROM t

SELECT s || '!', s || a, a || s, 'x' || 'y' || s, s || NULL FROM t

SELECT X'01' || X'02'

SELECT CASE WHEN a = 1 THEN 'one' WHEN a = 2 THEN 'two' ELSE 'many' END FROM t

SELECT CASE a WHEN 1 THEN b WHEN 3 THEN -b END, CASE WHEN f THEN 1 END FROM t

SELECT CASE WHEN a > 1 THEN CASE WHEN f THEN 'x' ELSE s END ELSE NULL END FROM t

SELECT CASE NULL WHEN NULL THEN 1 ELSE 2 END, CASE WHEN NULL THEN 1 END, CASE WHEN true THEN NULL END

SELECT CASE WHEN a = 2 THEN 0 ELSE 10 / (a - 2) END FROM t

SELECT CASE WHEN a::TEXT = '1' THEN CAST(b AS INT) ELSE 0 END + 1 FROM t

SELECT coalesce(a, b), coalesce(s, 'none'), coalesce(NULL, NULL, 3), nullif(a, 2), coalesce(a) FROM t

SELECT nvl(a, 0), ifnull(s, ''), nvl2(a, 'set', 'unset'), greatest(a, b), least(a, b, 2) FROM t

SELECT (a, b), (1, 'x'), (t.a, s, 3) FROM t

SELECT a FROM t WHERE (a, b) = (1, 10)

SELECT a FROM t WHERE (a, b) IN ((1, 10), (3, 30), (5, 50))

SELECT (1, 2) < (1, 3), (1, 2) <> (1, 2), (2, 1) >= (1, 9)

SELECT a = ANY ([1, 3]), a <> ALL ([1, 3]) FROM t WHERE a IS NOT NULL

SELECT 2 > ANY ([1, 3]), 2 < SOME ([1, 2]), 2 >= ANY ([2]), 2 <= ANY ([1]), 2 <> ANY ([2, 2])

SELECT 2 > ALL ([1, 0]), 2 = ALL ([2, 2])

SELECT 2 < ALL ([3, NULL]), 2 <= ALL ([1, NULL]), 2 >= ALL (ARRAY[1, 2])

SELECT s FROM t WHERE s = ANY (ARRAY['apple', 'pear'])

SELECT a FROM t WHERE f

SELECT a FROM t WHERE NOT f OR f IS NULL

SELECT a FROM t WHERE NULL

SELECT a FROM t WHERE true AND 1 = 1

SELECT 1 WHERE false
