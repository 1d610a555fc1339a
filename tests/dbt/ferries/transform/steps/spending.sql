select passenger_id, sum(amount) as spent, count(*) as trips
from {{ ref('paid_bookings') }}
group by 1
