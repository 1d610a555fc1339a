select * from {{ ref('takings') }} where booked_on < '{{ var("first_season") }}'
