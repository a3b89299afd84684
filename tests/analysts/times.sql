SELECT id, year(d), quarter(d), month(d), day(d), dayofmonth(ts), year(tz) FROM sales;

SELECT id, hour(ts), minute(ts), second(ts), millisecond(ts), microsecond(ts), hour(tz), hour(ts::TIME) FROM sales;

SELECT id, decade(d), century(d), millennium(d) FROM sales;

SELECT id, dayofweek(d), weekday(ts), isodow(d), dayofyear(d), week(d), weekofyear(ts), isoyear(d), yearweek(d)
    FROM sales;

-- duckdb: SELECT id, day(d), isodow(d), dayofyear(d), week(d), isoyear(d) FROM sales
SELECT id, day_of_month(d), day_of_week(d), day_of_year(d), week_of_year(d), year_of_week(d) FROM sales;

SELECT id, dayname(d), monthname(ts), date(ts), date(tz), date('2024-02-29') FROM sales;

-- duckdb: SELECT id, last_day(d), last_day(ts), days_in_month(d) FROM sales
SELECT id, last_day(d), last_day_of_month(ts), days_in_month(d) FROM sales;

SELECT year(d), month(d), count(*) FROM sales WHERE year(ts) = 2024 GROUP BY ALL;

SELECT id, epoch(d), epoch(ts), epoch(tz), epoch(n * INTERVAL '1 hour') FROM sales;

SELECT id, epoch_ms(ts), epoch_ms(tz), epoch_ms(d) FROM sales;

SELECT id, epoch_us(ts), epoch_us(tz), epoch_ns(ts), epoch_ns(tz) FROM sales;

SELECT id, epoch_ms(n * 86400123), make_timestamp_ms(n), make_timestamp(n * 1000001),
    make_timestamp(2024, k, 29, k, 30, 1.5) FROM sales;

SELECT id, date_diff('year', ts, ts2), date_diff('quarter', ts, ts2), date_diff('month', d, ts2),
    datediff('day', ts, ts2) FROM sales;

SELECT id, date_diff('week', ts, ts2) FROM sales;

SELECT id, date_diff('hour', ts, ts2), date_diff('minute', ts, ts2), date_diff('second', ts, ts2) FROM sales;

SELECT id, date_sub('year', ts, ts2), date_sub('month', ts, ts2), datesub('day', ts, ts2),
    date_sub('hour', ts, ts2) FROM sales;

-- duckdb: SELECT id, datediff('day', ts, ts2), date_sub('hour', ts, ts2) FROM sales
SELECT id, datediff(day, ts, ts2), timestampdiff(hour, ts, ts2) FROM sales;

SELECT id, date_add(d, k), date_add(d, INTERVAL '1 month'), date_add(ts, INTERVAL 90 MINUTE),
    date_add(tz, INTERVAL '1 year') FROM sales;

-- duckdb: SELECT id, d + to_days(n::INT), ts + to_months(3 * k), ts + to_hours(n) FROM sales
SELECT id, date_add('day', n, d), dateadd(quarter, k, ts), timestampadd(hour, n, ts) FROM sales;

SELECT id, age(ts, ts2), age(d, DATE '2000-02-29') FROM sales;

SELECT id, year(age(d)) >= 1 FROM sales WHERE d < '2020-01-01';

SELECT id, time_bucket(INTERVAL '15 minutes', ts), time_bucket(INTERVAL '1 week', d),
    time_bucket(INTERVAL '6 hours', tz) FROM sales;

SELECT id, time_bucket(INTERVAL '3 months', ts), time_bucket(INTERVAL '1 year', d),
    time_bucket(INTERVAL '1 month', tz) FROM sales;

SELECT id, time_bucket(INTERVAL '1 week', d, DATE '2024-01-07'),
    time_bucket(INTERVAL '5 hours', ts, TIMESTAMP '2024-01-01 01:00:00'),
    time_bucket(INTERVAL '1 day', ts, INTERVAL '6 hours') FROM sales;

SELECT id, timezone('America/New_York', ts), timezone('Europe/Berlin', tz) FROM sales;

SELECT id, timezone(zone, ts), timezone(zone, tz) FROM sales;

SELECT id, ts AT TIME ZONE zone, tz AT TIME ZONE zone, ts AT TIME ZONE 'UTC' AT TIME ZONE zone FROM sales;

SELECT id, strftime(ts, '%Y-%m-%d %H:%M:%S.%f'), strftime(tz, '%a %d %b %y, %I:%M %p'), strftime('%j %-d/%-m', d)
    FROM sales;

SELECT id, strptime(strftime(ts, '%d/%m/%Y %H:%M'), '%d/%m/%Y %H:%M'), strptime(d::VARCHAR, '%Y-%m-%d') FROM sales;

SELECT id, strptime(d || ' 10:00 +0530', '%Y-%m-%d %H:%M %z'), try_strptime(d || ' -0100', '%Y-%m-%d %z'),
    try_strptime(s, '%Y-%m-%d') FROM sales;

SELECT id, strptime(d::VARCHAR, ['%d/%m/%Y', '%Y-%m-%d']),
    try_strptime(coalesce(d::VARCHAR, s), ['%d/%m/%Y', '%Y-%m-%d']) FROM sales;

SELECT id, to_years(k), to_months(k), to_weeks(k), to_days(k) FROM sales;

SELECT id, to_hours(n), to_minutes(n), to_seconds(x), to_milliseconds(n), to_microseconds(n) FROM sales;

SELECT id, d + n * INTERVAL '1 day', ts - INTERVAL '1 month' * k, ts + INTERVAL (n) DAY, ts + INTERVAL (k + 1) HOUR
    FROM sales;

SELECT id, INTERVAL '1 day' / k, INTERVAL '90 minutes' / k, INTERVAL '1 month' / k FROM sales;

SELECT id, ts >= '2024-02-01 10:00', '2024-02-01 10:00'::TIMESTAMP, TIMESTAMP '2024-02-01 10:00' FROM sales;

SELECT id, coalesce(ts, TIMESTAMP '9999-12-31'), ts < TIMESTAMP '9999-12-31' FROM sales;

SELECT localtimestamp = current_localtimestamp(), localtime = current_localtime(), get_current_timestamp() = now(),
    transaction_timestamp() = now();

-- duckdb: SELECT true, true
SELECT localtimestamp() = now()::TIMESTAMP(6), localtime() IS NOT NULL;

-- error: Did you mean 'year'
SELECT yeer(d) FROM sales;
