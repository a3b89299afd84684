"""An application's events: windows, sorts, ordered aggregates, nested columns and joins on ranges of time."""

from . import below, one_of, skewed, uniform
from .frames import totals

ROWS = 6_000_000
YEAR = 365 * 86400


def tables(rows: int) -> dict[str, str]:
    def moment(seconds: str) -> str:
        return f"TIMESTAMP '2026-01-01' + to_seconds({seconds})"

    kind = one_of("view click search cart checkout purchase refund", skewed(7, 1))
    country = one_of("US DE FR GB IN BR JP CA ES IT NL SE", skewed(12, 2, 2))
    device = f"""{{'os': {one_of("android ios windows macos linux", skewed(5, 3, 2))},
        'version': {below(20, 4)}::INT, 'agent': 'agent string of build ' || {below(50_000, 5)}}}"""
    events = f"""SELECT range AS id, {skewed(rows // 10, 0, 2)} AS user_id,
        {moment(f"range * {YEAR} // {rows} + {below(600, 6)}")} AS time, {kind} AS kind, {country} AS country,
        '/catalog/item/' || {skewed(200_000, 7)} AS page, round(1 + 500 * pow({uniform(8)}, 4), 2) AS amount,
        if({uniform(9)} < 0.1, NULL, {skewed(5000, 10)})::INT AS millis, {device} AS device,
        ['tag' || {skewed(300, 11)}, 'tag' || {below(300, 12)}, 'tag' || {below(30, 13)}][:{below(4, 14)}] AS tags
        FROM range({rows})"""
    campaigns = f"""SELECT range AS id, {country} AS country, {moment(below(YEAR, 15))} AS starts,
        starts + to_seconds(3600 + {below(4 * 3600, 16)}) AS ends FROM range(2000)"""
    return {"events": events, "campaigns": campaigns}


def over(call: str, window: str, total: str = "x") -> str:
    return totals(f"SELECT id, {call} OVER ({window}) AS x FROM events", total, f"({total}) * (id % 7)")


EACH_USER = "PARTITION BY user_id ORDER BY time, id"
WITHIN = "e.time >= c.starts AND e.time < c.ends"

QUERIES = {
    "share of a total": totals(
        "SELECT amount / sum(amount) OVER (PARTITION BY user_id) AS x FROM events", "x", "x * x"
    ),
    "top two": totals(
        "SELECT * FROM (SELECT id, amount, row_number() OVER (PARTITION BY user_id ORDER BY amount DESC, id) "
        "AS position FROM events) q WHERE position <= 2",
        "id",
        "amount",
    ),
    "sessions": totals(
        "SELECT CASE WHEN time > before + INTERVAL '30 minutes' THEN 1 ELSE 0 END AS starts "
        f"FROM (SELECT time, lag(time) OVER ({EACH_USER}) AS before FROM events) q",
        "starts",
    ),
    "lag of a string": over("lag(page)", EACH_USER, "length(x)"),
    "lag over all rows": over("lag(page)", "ORDER BY time, id", "length(x)"),
    "moving average": over("avg(amount)", f"{EACH_USER} ROWS BETWEEN 6 PRECEDING AND CURRENT ROW"),
    "moving maximum": over("max(millis)", "PARTITION BY country ORDER BY time, id ROWS 100 PRECEDING"),
    "running total": over("sum(amount)", EACH_USER),
    "last week's count": over("count(*)", "PARTITION BY user_id ORDER BY time RANGE INTERVAL '7 days' PRECEDING"),
    "rank": over("rank()", "PARTITION BY country ORDER BY amount DESC"),
    "first value": over("first_value(page)", EACH_USER, "length(x)"),
    "deciles": over("ntile(10)", "ORDER BY amount, id"),
    "sort": "SELECT id, user_id, amount FROM events ORDER BY amount DESC, id",
    "sort by string": "SELECT page, id FROM events WHERE kind = 'view' ORDER BY page, time, id",
    "ordered string_agg": "SELECT count(*) AS n, max(path) AS last, sum(length(path)) AS total FROM "
    "(SELECT string_agg(kind, '>' ORDER BY time, id) AS path FROM events GROUP BY user_id) q",
    "ordered array_agg": totals(
        "SELECT array_agg(millis ORDER BY time, id) AS xs FROM events GROUP BY user_id", "xs[1]"
    ),
    "median beside stddev": "SELECT country, kind, median(amount) AS m, stddev(amount) AS s FROM events GROUP BY 1, 2",
    "median of each user": totals("SELECT median(amount) AS m FROM events GROUP BY user_id", "m"),
    "daily users": "SELECT CAST(time AS DATE) AS day, count(DISTINCT user_id) AS users, sum(amount) AS total, "
    "avg(millis) AS mean FROM events GROUP BY 1",
    "funnel": totals(
        "SELECT min(CASE WHEN kind = 'view' THEN time END) AS seen, max(CASE WHEN kind = 'purchase' THEN time END) "
        "AS bought FROM events GROUP BY user_id",
        "CASE WHEN seen < bought THEN 1 ELSE 0 END",
    ),
    "retention": "SELECT cohort, extract(month FROM time) AS month, count(DISTINCT e.user_id) AS users FROM events e "
    "JOIN (SELECT user_id, extract(month FROM min(time)) AS cohort FROM events GROUP BY user_id) f "
    "ON e.user_id = f.user_id GROUP BY 1, 2",
    "struct fields": "SELECT e.device.version AS version, count(*) AS n FROM events e "
    "WHERE e.device.os = 'ios' GROUP BY 1",
    "unnest": "SELECT tag, count(*) AS n FROM (SELECT unnest(tags) AS tag FROM events) q GROUP BY tag",
    "range join": "SELECT c.id, count(*) AS n, sum(amount) AS total FROM events e "
    f"JOIN campaigns c ON {WITHIN} GROUP BY 1",
    "range join with a key": "SELECT count(*) AS n, count(c.id) AS matched FROM events e LEFT JOIN campaigns c "
    f"ON e.country = c.country AND {WITHIN}",
}
