-- Bookings, in pounds.
select
    bookings.id as booking_id,
    passenger_id,
    fare_class,
    {{ pounds('pence') }} as amount,  -- before VAT
    booked_on,
    changed_at
from {{ source('till', 'bookings') }}
where booked_on >= '{{ var("first_season") }}'
