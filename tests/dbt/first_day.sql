CREATE SCHEMA raw;
CREATE TABLE raw.people (id INTEGER, name VARCHAR, email VARCHAR, is_crew BOOLEAN, changed_at TIMESTAMP);
INSERT INTO raw.people VALUES
    (1, 'Ann', 'ann@example.com', false, '2026-01-01 08:00'),
    (2, 'Bo', NULL, false, '2026-01-01 09:00'),
    (3, 'Cat', NULL, false, '2026-01-01 10:00'),
    (4, 'Dee', 'dee@example.com', true, '2026-01-01 11:00');
CREATE TABLE raw.bookings (
    id INTEGER, passenger_id INTEGER, fare_class VARCHAR, pence BIGINT, booked_on DATE, changed_at TIMESTAMP
);
INSERT INTO raw.bookings VALUES
    (10, 1, 'foot', 451, '2025-12-31', '2025-12-31 12:00'),
    (11, 1, 'foot', 451, '2026-01-02', '2026-01-02 12:00'),
    (12, 2, 'car', 3200, '2026-01-02', '2026-01-02 13:00'),
    (13, 2, 'bike', 0, '2026-01-03', '2026-01-03 09:00'),
    (14, 1, 'bike', 601, '2026-01-03', '2026-01-03 14:00');
CREATE TABLE raw.sailings (id INTEGER, port VARCHAR, state VARCHAR, happened_at TIMESTAMP);
INSERT INTO raw.sailings VALUES
    (1, 'ARD', 'left', '2026-01-02 07:00'),
    (2, 'BRO', 'arrived', '2026-01-02 08:00'),
    (3, 'BRO', 'cancelled', NULL);
