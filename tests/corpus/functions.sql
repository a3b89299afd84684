-- Scalar functions, their aliases and their special syntax.

CREATE TEMP TABLE t (n INT, x DOUBLE, d DECIMAL(6, 2), s TEXT)
AS VALUES (4, 2.25, 12.35, '  Hello, World '), (-9, -0.5, -7.5, 'żółw'), (NULL, NULL, NULL, NULL)

SELECT length(s), char_length(s), character_length(s), octet_length(s), bit_length(s) FROM t

SELECT length('abc'), LENGTH(s || 'x'), length(upper(s)) + 1, length(n::TEXT) FROM t

SELECT abs(length(s) - 20), CAST(char_length(s) AS TEXT), length(s) > 4 FROM t

SELECT UPPER(s), Lower(s), initcap(s), "reverse"(s) FROM t

SELECT substring(s FROM 3 FOR 2), substring(s FROM 3), substring(s FOR 2) FROM t

SELECT substring(s, 2, 3), substr(s, 4), SUBSTR(s, 1, 1) FROM t

SELECT "substr"(str => s, start_pos => 2, length => 3) FROM t

SELECT trim(s), trim(BOTH ' H' FROM s), trim(LEADING ' ' FROM s), trim(TRAILING 'w' FROM s), trim('ż' FROM s) FROM t

SELECT trim(s, ' d'), btrim(s), ltrim(s), rtrim(s, ' d') FROM t

SELECT position('l' IN s), strpos(s, 'o'), instr(s, 'W') FROM t

SELECT position(s, 'l') FROM t

SELECT overlay(s PLACING '**' FROM 2), overlay(s PLACING '#' FROM 1 FOR 3) FROM t

SELECT left(s, 2), right(s, 2), lpad(s, 6, '*'), rpad(s, 6), repeat(s, 2) FROM t

SELECT concat(s, n, NULL), concat_ws('-', s, n, 'x'), concat('a') FROM t

SELECT replace(s, 'l', 'L'), translate(s, 'lo', '01'), split_part(s, ',', 2) FROM t

SELECT starts_with(s, 'ż'), ends_with(s, 'w'), contains(s, 'World'), levenshtein(s, 'zolw') FROM t

SELECT ascii('a'), chr(65), to_hex(255), find_in_set('b', 'a,b'), substr_index('a.b.c', '.', 2),
    substring_index('a.b', '.', -1)

SELECT regexp_like(s, 'w', 'i'), regexp_replace(s, '[lo]', '_', 'g'), regexp_match(s, '(\w+), (\w+)') FROM t

SELECT regexp_count(s, 'l'), regexp_instr(s, 'o') FROM t

SELECT md5('a'), sha256('a'), digest('a', 'sha224'), encode('abc', 'hex'), decode('YWJj', 'base64')

SELECT abs(n), abs(x), abs(d), signum(n), isnan(x), iszero(x) FROM t

SELECT floor(x), ceil(x), floor(d), CEIL(d), floor(n), floor(1.5) FROM t

SELECT round(x), round(x, 1), round(d), round(d, 1), round(n), trunc(x), trunc(d, 1) FROM t

SELECT pow(n, 2), power(x, 2), pow(2, 0.5), power(2, 10), pow(1.5, 2) FROM t

SELECT sqrt(abs(n)), cbrt(27), exp(0), ln(1), log(100), log(2, 8), log2(8), log10(1000) FROM t

SELECT pi(), sin(0), cos(0), atan2(1, 1), degrees(pi()), radians(180), nanvl('NaN'::DOUBLE, 1)

SELECT gcd(12, 18), lcm(4, 6), factorial(5)

SELECT random(), rand(), uuid(), version()

SELECT current_catalog

SELECT length(s), length(s), char_length(s) FROM t

SELECT length(s), count(*) FROM t GROUP BY length(s) ORDER BY length(s)

SELECT char_length(s) FROM t GROUP BY character_length(s) HAVING length(s) > 4

SELECT "length(t.s)" FROM (SELECT length(t.s) FROM t)

SELECT * FROM (SELECT length(s), upper(s), n + 1 FROM t) u
