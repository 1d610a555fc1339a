-- A table to try the project on. Run this in Postgres, or point the pipelines at a table of your own.
CREATE TABLE public.orders (
    id bigint PRIMARY KEY,
    customer text NOT NULL,
    amount numeric(10, 2) NOT NULL,
    status text NOT NULL
);

INSERT INTO public.orders VALUES
    (1, 'Harbour Cafe', 42.50, 'shipped'),
    (2, 'Mill Street Deli', 8.00, 'shipped'),
    (3, 'Harbour Cafe', 19.90, 'new'),
    (4, 'Orchard Bakery', 120.00, 'new');
