-- A change with a new time, one without, a new row and a delete.
UPDATE raw.people SET name = 'Anne', changed_at = '2026-01-04 08:00' WHERE id = 1;
UPDATE raw.people SET email = 'bo@example.com' WHERE id = 2;
INSERT INTO raw.people VALUES (5, 'Eve', NULL, false, '2026-01-04 09:00');
DELETE FROM raw.people WHERE id = 3;

-- A checked column changes, and an unchecked one. One row is late within the lookback, and one beyond.
UPDATE raw.bookings SET pence = 3300, changed_at = '2026-01-04 10:00' WHERE id = 12;
UPDATE raw.bookings SET fare_class = 'foot', changed_at = '2026-01-04 11:00' WHERE id = 14;
DELETE FROM raw.bookings WHERE id = 11;
INSERT INTO raw.bookings VALUES
    (15, 5, 'car', 3200, '2026-01-03', '2026-01-03 13:30'),
    (16, 5, 'car', 3200, '2026-01-03', '2026-01-03 10:00');

-- The log loses an old row, and gets a new one, a late one, and one at its greatest time.
DELETE FROM raw.sailings WHERE id = 1;
INSERT INTO raw.sailings VALUES
    (4, 'ARD', 'left', '2026-01-04 07:00'),
    (5, 'ARD', 'arrived', '2026-01-01 07:00'),
    (6, 'BRO', 'left', '2026-01-02 08:00');
