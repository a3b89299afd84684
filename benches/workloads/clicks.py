"""A web site's log: counts, distinct counts, the most frequent values, and searches in long strings."""

from . import below, one_of, skewed, uniform

ROWS = 10_000_000
WORDS = "news shop video forum photo travel music search weather recipe sport maps mail jobs книги погода фильм"


def tables(rows: int) -> dict[str, str]:
    def address(page: str) -> str:
        host = f"{one_of(WORDS[: WORDS.index('книги')], f'{page} // 7')} || ({page} % 3001)"
        path = f"{one_of(WORDS, f'{page} // 11')} || '/' || md5({page}::TEXT)[:4 + {page} % 29] || '?id=' || {page}"
        return f"'https://' || if({page} % 3 = 0, 'www.', '') || {host} || '.example/' || {path}"

    def phrase(number: str) -> str:
        return f"{one_of(WORDS, number)} || ' ' || {one_of(WORDS, f'{number} // 17')} || ' ' || {number}"

    numbers = f"""SELECT range, {skewed(rows // 5, 0)} AS visitor, {skewed(rows // 3, 1, 4)} AS page,
        {skewed(rows // 3, 2, 4)} AS source, {skewed(rows // 10, 3)} AS search FROM range({rows})"""
    clicks = f"""SELECT (hash(range) >> 1)::BIGINT AS id, (hash(visitor) >> 1)::BIGINT AS visitor_id,
        (hash(visitor + range % 2) >> 33)::INT AS ip, {skewed(5000, 4, 6)}::INT AS site,
        (hash(visitor) % 90 * (hash(visitor) % 97))::INT AS region,
        TIMESTAMP '2026-07-01' + to_seconds(range * 2592000 // {rows} + {below(3600, 5)}) AS time, time::DATE AS day,
        if({uniform(6)} < 0.01, 1 + {below(18, 7)}, 0)::SMALLINT AS campaign,
        (800 + 16 * {skewed(120, 8, 2)})::SMALLINT AS width, (600 + {below(500, 9)})::SMALLINT AS height,
        ({uniform(10)} < 0.1)::SMALLINT AS is_reload, {skewed(12, 11)}::SMALLINT AS engine,
        if({uniform(12)} < 0.07, 'phone model ' || {skewed(150, 13)}, '') AS phone,
        if({uniform(14)} < 0.14, {phrase("search")}, '') AS phrase, {address("page")} AS url,
        if({uniform(15)} < 0.8, {address("source")}, '') AS referrer,
        upper({one_of(WORDS, "page")}) || ': all about ' || {phrase("(page // 2)")} || ' | Example' AS title
        FROM ({numbers})"""
    return {"clicks": clicks}


def most_frequent(keys: str, calls: str = "", where: str = "TRUE", tail: str = "LIMIT 10") -> str:
    return (
        f"SELECT {keys}, count(*) AS n{calls} FROM clicks WHERE {where} GROUP BY {keys} ORDER BY n DESC, {keys} {tail}"
    )


def most_visitors(keys: str, calls: str = "", where: str = "TRUE") -> str:
    counted = f"SELECT {keys}, count(DISTINCT visitor_id) AS n{calls} FROM clicks WHERE {where} GROUP BY {keys}"
    return f"{counted} ORDER BY n DESC, {keys} LIMIT 10"


ONE_SITE = "site = 0 AND day BETWEEN DATE '2026-07-05' AND DATE '2026-07-12' AND is_reload = 0"
SEARCHED = "phrase <> ''"
MEANS = ", sum(is_reload) AS reloads, avg(width) AS mean"

QUERIES = {
    "count where not zero": "SELECT count(*) FROM clicks WHERE campaign <> 0",
    "count where equal": "SELECT count(*) FROM clicks WHERE phone = 'phone model 3'",
    "sum of small integers": "SELECT sum(campaign) AS a, count(*) AS b, avg(width) AS c FROM clicks",
    "mean of large integers": "SELECT avg(visitor_id) FROM clicks",
    "shifted sums": f"SELECT {', '.join(f'sum(width + {n}) AS s{n}' for n in range(40))} FROM clicks",
    "distinct integers": "SELECT count(DISTINCT visitor_id) FROM clicks",
    "distinct strings": "SELECT count(DISTINCT phrase) FROM clicks",
    "few groups": most_frequent("campaign", where="campaign <> 0"),
    "distinct by integer": most_visitors("region"),
    "distinct beside others": most_visitors("region", f", count(*) AS clicks{MEANS}"),
    "distinct by string": most_visitors("phone", where="phone <> ''"),
    "distinct by many strings": most_visitors("phrase", where=SEARCHED),
    "top strings": most_frequent("phrase", where=SEARCHED),
    "top integer and string": most_frequent("engine, phrase", where=SEARCHED),
    "top integers": most_frequent("visitor_id"),
    "top integers and strings": most_frequent("visitor_id, phrase"),
    "top by minute": "SELECT visitor_id, extract(minute FROM time) AS m, phrase, count(*) AS n FROM clicks "
    "GROUP BY visitor_id, m, phrase ORDER BY n DESC, visitor_id, m, phrase LIMIT 10",
    "top pairs": most_frequent("engine, ip", MEANS, SEARCHED),
    "top unique pairs": most_frequent("id, ip", MEANS),
    "top long strings": most_frequent("url"),
    "lookup": "SELECT count(*) AS n, min(time) AS earliest FROM clicks WHERE ip = 123456789",
    "LIKE": "SELECT count(*) FROM clicks WHERE url LIKE '%recipe12%'",
    "ILIKE": "SELECT count(*) FROM clicks WHERE title ILIKE '%Weather 12%'",
    "LIKE and groups": most_frequent("phrase", ", min(url) AS least", f"url LIKE '%maps1%' AND {SEARCHED}"),
    "two LIKEs and groups": most_visitors(
        "phrase", ", min(title) AS least", f"title LIKE '%MAPS%' AND url NOT LIKE '%.shop%' AND {SEARCHED}"
    ),
    "first rows with LIKE": "SELECT * FROM clicks WHERE url LIKE '%jobs77%' ORDER BY time, id LIMIT 10",
    "first by time": f"SELECT phrase FROM clicks WHERE {SEARCHED} ORDER BY time, phrase LIMIT 10",
    "first by string": f"SELECT phrase FROM clicks WHERE {SEARCHED} ORDER BY phrase LIMIT 10",
    "length": "SELECT site, avg(length(url)) AS mean, count(*) AS n FROM clicks WHERE url <> '' GROUP BY site "
    "HAVING count(*) > 1000 ORDER BY mean DESC, site LIMIT 25",
    "regexp_replace": r"SELECT regexp_replace(referrer, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS host, "
    "count(*) AS n, min(referrer) AS least FROM clicks WHERE referrer <> '' GROUP BY host "
    "ORDER BY n DESC, host LIMIT 25",
    "one site's pages": most_frequent("url", where=ONE_SITE),
    "one site's titles, paged": most_frequent("title", where=ONE_SITE, tail="LIMIT 10 OFFSET 1000"),
    "one site's paths": most_frequent("engine, campaign, referrer, url", where=ONE_SITE),
    "one site's screens": most_frequent("width, height", where=ONE_SITE, tail="LIMIT 10 OFFSET 10000"),
    "one site by minute": f"SELECT date_trunc('minute', time) AS m, count(*) AS n FROM clicks WHERE {ONE_SITE} "
    "GROUP BY m ORDER BY m LIMIT 10 OFFSET 1000",
}
