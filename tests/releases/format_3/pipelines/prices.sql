INSERT INTO {{ sink('mart', 'history', strategy: 'scd2', keys: ['id']) }}
SELECT * FROM {{ source('raw', 'prices') }}
