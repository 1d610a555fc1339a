INSERT INTO {{ sink('mart', 'readings', strategy: 'merge', keys: ['id'], on_delete: 'delete') }}
SELECT id, level FROM {{ source('app', 'readings') }}
