-- Dates, times and time zones.

CREATE TEMP TABLE t (d DATE, ts TIMESTAMP, tz TIMESTAMPTZ, ms TIMESTAMP(3))
AS VALUES ('2024-02-29', '2024-02-29 13:45:30.5', '2024-06-01 23:30:00Z', '2024-03-01'), (NULL, NULL, NULL, NULL)

SELECT extract(YEAR FROM d), extract(month FROM d), EXTRACT(DAY FROM ts), extract(HOUR FROM tz) FROM t

SELECT extract(MINUTE FROM ts), extract(SECOND FROM ts), extract(MILLISECOND FROM ts), extract(EPOCH FROM ts) FROM t

SELECT extract(DOW FROM d), extract(DOY FROM d), extract(WEEK FROM d), extract(QUARTER FROM d),
    extract(ISODOW FROM d) FROM t

SELECT extract('year' FROM d), extract(years FROM d) FROM t

SELECT extract(DAY FROM INTERVAL '3 days'), extract(HOUR FROM TIME '04:05:06'), extract(YEAR FROM '2024-01-01'::DATE)

SELECT date_part('year', d), datepart('month', ts), date_trunc('month', ts), datetrunc('day', tz) FROM t

SELECT date_trunc('year', d), date_trunc('hour', ms) FROM t

SELECT date_bin(INTERVAL '15 minutes', ts), date_bin('1 day', tz, TIMESTAMP '2024-01-01 06:00:00') FROM t

SELECT d + INTERVAL '1 year', d - INTERVAL '1' DAY, INTERVAL '1 month' + d, d + 1, d - 1 FROM t

SELECT ts + INTERVAL '90 minutes', tz - INTERVAL '1 day', ms + INTERVAL '1 second' FROM t

SELECT d - DATE '2024-01-01', ts - TIMESTAMP '2024-02-28', ms - ts, ts - d FROM t

SELECT d = '2024-02-29', ts > '2024-01-01', d < ts, ts < tz, ms > ts, d BETWEEN '2024-01-01' AND '2024-12-31' FROM t

SELECT d IN ('2024-02-29', '2024-03-01'), ms < TIMESTAMP '9999-12-31' FROM t

SELECT ts::DATE, ts::TIME, d::TIMESTAMP, tz::TEXT, ms::BIGINT FROM t

SELECT ts AT TIME ZONE 'Europe/Berlin' FROM t

SELECT TIMESTAMP '2024-01-01 12:00:00' AT TIME ZONE '+05:30', '2024-01-02 00:00:00' AT TIME ZONE 'UTC'

SELECT to_char(d, '%d.%m.%Y'), date_format(ts, '%H:%M'), to_unixtime(ms), to_local_time(tz) FROM t

SELECT to_date('2024-01-02'), to_date('02/01/2024', '%d/%m/%Y'), make_date(2024, 1, 3), make_time(1, 2, 3),
    to_time('04:05:06')

SELECT to_timestamp(1700000000), to_timestamp('2024-01-01 01:02:03'), from_unixtime(86400)

SELECT to_timestamp_seconds(1), to_timestamp_millis(1), to_timestamp_micros(1), to_timestamp_nanos(1)

SELECT CASE WHEN d IS NULL THEN ts ELSE d END, CASE WHEN d IS NULL THEN '2000-01-01' ELSE ms END FROM t

SELECT d FROM t UNION ALL SELECT ts FROM t

SELECT ms FROM t UNION ALL SELECT tz FROM t

SELECT min(d), max(ts), max(tz), count(DISTINCT ms) FROM t

SELECT now(), current_timestamp, current_date, current_time, today()

SELECT current_timestamp(), current_date(), CURRENT_DATE - INTERVAL '1 day', now()::DATE

SELECT INTERVAL '1 day' > INTERVAL '1 hour', DATE '2024-01-01' + TIME '01:02:03'

SET TIME ZONE 'Asia/Tokyo'

SELECT TIMESTAMPTZ '2024-01-01 00:00:00', '2024-01-02 00:00:00Z'::TIMESTAMPTZ, TIMESTAMP '2024-01-03 00:00:00'

SELECT tz, extract(HOUR FROM tz), date_trunc('day', tz), tz::DATE FROM t

SELECT now(), to_timestamp(0)

SHOW timezone
