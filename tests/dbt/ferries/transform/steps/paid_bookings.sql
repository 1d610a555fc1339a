select * from {{ var('bookings_table') }} where amount > 0
