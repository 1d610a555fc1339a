SELECT {'item': item, 'price': price} AS shelf, INTERVAL (id) DAY AS age FROM {{ source('raw', 'stock') }} ORDER BY id
