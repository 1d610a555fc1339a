INSERT INTO {{ sink('mart', 'log', duplicates: 'accept') }}
SELECT * FROM {{ source('raw', 'events') }} WHERE id > {{ watermark('raw', 'events') }}
