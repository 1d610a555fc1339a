-- Visits to each page, a day at a time. Try: pz run --partition 2026-01-01..2026-01-03
INSERT INTO {{ sink('lake', 'daily_visits', strategy: 'replace', window_column: 'day') }}
SELECT {{ partition_start.date }} AS day, page, count(*) AS visits, avg(seconds) AS mean_seconds
FROM {{ source('raw', 'visits') }}
GROUP BY page
