INSERT INTO [
    {{ sink('lake', 'log', format: 'csv', duplicates: 'accept') }},
    {{ sink('mart', 'log', duplicates: 'accept') }}
]
SELECT * FROM {{ source('raw', 'events') }}
WHERE id > {{ watermark('raw', 'events') }}
