select * from {{ ref('travellers') }} where trips = 0
