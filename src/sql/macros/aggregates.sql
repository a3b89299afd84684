-- The value of the row with the greatest or least key. Rows with NULL in either are left out. With `n`, a list of that many.
AGGREGATE arg_max | argmax | max_by(value, key) =
    first_value(value ORDER BY key DESC) FILTER (WHERE value IS NOT NULL AND key IS NOT NULL)
AGGREGATE arg_min | argmin | min_by(value, key) =
    first_value(value ORDER BY key) FILTER (WHERE value IS NOT NULL AND key IS NOT NULL)
AGGREGATE arg_max | argmax | max_by(value, key, n) =
    (array_agg(value ORDER BY key DESC) FILTER (WHERE value IS NOT NULL AND key IS NOT NULL))[1:n]
AGGREGATE arg_min | argmin | min_by(value, key, n) =
    (array_agg(value ORDER BY key) FILTER (WHERE value IS NOT NULL AND key IS NOT NULL))[1:n]
-- The same, but the value may be NULL.
AGGREGATE arg_max_null(value, key) = first_value(value ORDER BY key DESC) FILTER (WHERE key IS NOT NULL)
AGGREGATE arg_min_null(value, key) = first_value(value ORDER BY key) FILTER (WHERE key IS NOT NULL)
-- A list of the `n` greatest or least values.
AGGREGATE max(value, n) = (array_agg(value ORDER BY value DESC) FILTER (WHERE value IS NOT NULL))[1:n]
AGGREGATE min(value, n) = (array_agg(value ORDER BY value) FILTER (WHERE value IS NOT NULL))[1:n]
-- In how many rows a condition is true. NULL if it is NULL in all.
AGGREGATE count_if | countif(condition) = sum(CAST(CAST(condition AS BOOLEAN) AS INT))
-- Whether a condition is true in all rows.
AGGREGATE every(condition) = bool_and(condition)
-- The first or last value, even if NULL. Give it an order, as in `first(a ORDER BY b)`.
AGGREGATE first | arbitrary(value) = first_value(value)
AGGREGATE last(value) = last_value(value)
-- A list of the values.
AGGREGATE list(value) = array_agg(value)
-- The values as text, with a comma or the separator between them. `WITHIN GROUP (ORDER BY …)` orders them too.
AGGREGATE listagg | group_concat | string_agg(value) = string_agg(CAST(value AS VARCHAR), ',')
AGGREGATE listagg | group_concat(value, separator) = string_agg(CAST(value AS VARCHAR), separator)
-- A map of each key to its value. The keys must differ.
AGGREGATE map_agg(key, value) = map(array_agg(key) FILTER (WHERE key IS NOT NULL), array_agg(value) FILTER (WHERE key IS NOT NULL))
-- A map of each value to how often it occurs, in the values' order.
AGGREGATE histogram(value) = $histogram(value)
-- The most frequent value, and of several the least. Also `mode() WITHIN GROUP (ORDER BY value)`.
AGGREGATE mode(value) =
    map_keys($histogram(value))[array_position(map_values($histogram(value)), array_max(map_values($histogram(value))))::BIGINT]
-- The first value at or below which a fraction of the values lie. Also `percentile_disc(fraction) WITHIN GROUP (ORDER BY value)`. Like all quantiles, it takes a list such as `[0.25, 0.75]` for the fraction, and then gives one.
AGGREGATE quantile_disc | quantile | percentile_disc(value, fraction) = $histogram_quantile($histogram(value), fraction)
AGGREGATE quantile_disc | quantile(value) = quantile_disc(value, 0.5)
-- An estimate of a quantile.
AGGREGATE approx_quantile | approx_percentile(value, fraction) = approx_percentile_cont(value, fraction)
-- An estimate of how many distinct values there are.
AGGREGATE approx_count_distinct(value) = approx_distinct(value)::BIGINT
-- The product, as a `DOUBLE`.
AGGREGATE product(number) = $product(number::DOUBLE)
-- The geometric mean.
AGGREGATE geomean | geometric_mean(number) = exp(avg(ln(number::DOUBLE)))
-- The mean, with each number counting by its weight.
AGGREGATE weighted_avg | wavg(number, weight) =
    sum(number::DOUBLE * weight) / nullif(sum(CASE WHEN number IS NOT NULL THEN weight::DOUBLE END), 0)
-- The variance of a sample.
AGGREGATE variance(number) = var_samp(number)
-- The standard error of the mean.
AGGREGATE sem(number) = stddev_pop(number) / sqrt(count(number))
-- The entropy of the values, in bits.
AGGREGATE entropy(value) = CASE WHEN count(value) = 0 THEN 0 ELSE log2(count(value))
    - array_sum(list_transform(map_values($histogram(value)), times -> times * log2(times))) / count(value) END
