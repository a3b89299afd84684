-- That part of a date, a time or an interval, as a `BIGINT`.
year(time temporal) = date_part('year', time)::BIGINT
quarter(time temporal) = date_part('quarter', time)::BIGINT
month(time temporal) = date_part('month', time)::BIGINT
day | dayofmonth | day_of_month(time temporal) = date_part('day', time)::BIGINT
hour(time temporal) = date_part('hour', time)::BIGINT
minute(time temporal) = date_part('minute', time)::BIGINT
second(time temporal) = date_part('second', time)::BIGINT
decade(time temporal) = date_part('decade', time)::BIGINT
century(time temporal) = date_part('century', time)::BIGINT
millennium(time temporal) = date_part('millennium', time)::BIGINT
-- The seconds and their fraction, in that unit.
millisecond(time temporal) = date_part('millisecond', time)::BIGINT
microsecond(time temporal) = date_part('microsecond', time)::BIGINT
-- The day of the week, from 0 for Sunday.
dayofweek | weekday(date moment) = date_part('dow', date)::BIGINT
-- The day of the week, from 1 for Monday.
isodow | day_of_week(date moment) = date_part('isodow', date)::BIGINT
-- The day of the year, from 1.
dayofyear | day_of_year(date moment) = date_part('doy', date)::BIGINT
-- The ISO week, the year that it belongs to, and both as in 202501.
week | weekofyear | week_of_year(date moment) = date_part('week', date)::BIGINT
isoyear | year_of_week(date moment) = date_part('isoyear', date)::BIGINT
yearweek(date moment) = 100 * isoyear(date) + week(date)
-- The English name.
dayname(date moment) = strftime(date, '%A')
monthname(date moment) = strftime(date, '%B')
-- The date, as a cast gives it.
date(value) = CAST(value AS DATE)
-- The last day of the month, and that day's number.
last_day | last_day_of_month(date moment) =
    (date::DATE - (day(date::DATE) - 1)) + INTERVAL '1 month' - INTERVAL '1 day'
days_in_month(date moment) = day(last_day(date))
-- The seconds since 1970, or in an interval, as a `DOUBLE`.
epoch(time temporal) = date_part('epoch', time)
-- The timestamp so many milliseconds after 1970.
epoch_ms | make_timestamp_ms(milliseconds integer) = make_timestamp(milliseconds * 1000)
-- The milliseconds, microseconds or nanoseconds since 1970.
epoch_ms(time instant) = time::TIMESTAMPTZ(3)::BIGINT
epoch_ms(time moment) = time::TIMESTAMP(3)::BIGINT
epoch_us(time instant) = time::TIMESTAMPTZ(6)::BIGINT
epoch_us(time moment) = time::TIMESTAMP(6)::BIGINT
epoch_ns(time instant) = time::TIMESTAMPTZ::BIGINT
epoch_ns(time moment) = time::TIMESTAMP::BIGINT
-- A timestamp from its parts, or from microseconds since 1970.
make_timestamp(microseconds integer) = arrow_cast(microseconds, 'Timestamp(Microsecond, None)')
make_timestamp(y integer, m integer, d integer, h integer, min integer, s number) =
    make_date(y, m, d)::TIMESTAMP(6) + to_hours(h) + to_minutes(min) + to_seconds(s)
-- How many boundaries of the unit lie between two times. The unit may go without quotes.
date_diff | datediff(unit unit, first moment, last moment) =
    $date_diff(unit, first::TIMESTAMP(6), last::TIMESTAMP(6), epoch_us(first), epoch_us(last))
-- How many whole units lie between two times.
date_sub | datesub | timestampdiff(unit unit, first moment, last moment) =
    $date_sub(unit, first::TIMESTAMP(6), last::TIMESTAMP(6), epoch_us(first), epoch_us(last))
-- A time that is later by an interval, by days, or by a number of units.
date_add(date date, days integer) = date + days
date_add(date date, span interval) = date::TIMESTAMP(6) + span
date_add(time temporal, span interval) = time + span
date_add | dateadd | timestampadd(unit unit, n integer, time temporal) = time
    + n * CAST(CASE rtrim(lower(unit), 's') WHEN 'quarter' THEN '3 months' ELSE '1 ' || unit END AS INTERVAL)
-- The years, months, days and time from the second to the first. With one argument, from it to today.
age(last moment, first moment) = $age(last::TIMESTAMP(6), first::TIMESTAMP(6))
age(first moment) = age(current_date, first)
-- The start of the bucket that holds a time. Buckets start at 2000-01-03, a Monday, or for months at 2000-01-01.
time_bucket(width interval, time date) = time_bucket(width, time::TIMESTAMP(6))::DATE
time_bucket(width interval, time instant) = date_bin(width, time,
    CASE WHEN year(width) + month(width) > 0 THEN TIMESTAMPTZ '2000-01-01T00:00:00Z' ELSE TIMESTAMPTZ '2000-01-03T00:00:00Z' END)
time_bucket(width interval, time moment) = date_bin(width, time,
    CASE WHEN year(width) + month(width) > 0 THEN TIMESTAMP '2000-01-01' ELSE TIMESTAMP '2000-01-03' END)
-- The same, from another origin or with an offset.
time_bucket(width interval, time date, origin moment) = time_bucket(width, time::TIMESTAMP(6), origin)::DATE
time_bucket(width interval, time moment, origin moment) = date_bin(width, time, origin)
time_bucket(width interval, time moment, shift interval) = time_bucket(width, time - shift) + shift
-- The time on a zone's clocks at an instant, or the instant at which they show a time. The zone may differ by row.
timezone(zone text, time instant) = $to_clock(time, zone)
timezone(zone text, time moment) = $from_clock(time::TIMESTAMP(6), zone)::TIMESTAMPTZ(6)
-- A time as text, by a format such as `%Y-%m-%d %H:%M:%S.%f`.
strftime(time instant, format text) = $strftime(time::TIMESTAMPTZ(6), format)
strftime(time moment, format text) = $strftime(time::TIMESTAMP(6), format)
strftime(format text, time moment) = strftime(time, format)
-- The timestamp in a text. With `%z` it has a zone. A text that does not fit is an error, or with `try_` NULL.
strptime(text text, format offset_format) = timezone('UTC', $strptime(text, format))
strptime(text text, format text) = $strptime(text, format)
try_strptime(text text, format offset_format) = timezone('UTC', $try_strptime(text, format))
try_strptime(text text, format text) = $try_strptime(text, format)
-- The same, by the first of several formats that fits.
try_strptime(text text, formats list) = array_any_value(list_transform(formats, format -> try_strptime(text, format)))
strptime(text text, formats list) = coalesce(try_strptime(text, formats), strptime(text, formats[1]))
-- An interval of so many units, as `n * INTERVAL '1 day'` and `INTERVAL (n) DAY` are.
to_years(n number) = n * INTERVAL '1 year'
to_months(n number) = n * INTERVAL '1 month'
to_weeks(n number) = n * INTERVAL '1 week'
to_days(n number) = n * INTERVAL '1 day'
to_hours(n number) = n * INTERVAL '1 hour'
to_minutes(n number) = n * INTERVAL '1 minute'
to_seconds(n number) = n * INTERVAL '1 second'
to_milliseconds(n number) = n * INTERVAL '1 millisecond'
to_microseconds(n number) = n * INTERVAL '1 microsecond'
-- The time on the session's clock.
localtimestamp | current_localtimestamp() = now()::TIMESTAMP(6)
localtime | current_localtime() = now()::TIMESTAMP(6)::TIME(6)
-- When the statement began, as `now()` gives it.
get_current_timestamp | transaction_timestamp() = now()
