"""Whatever happens to the source, each destination equals the same SQL run over all of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from random import Random

import duckdb
import pytest

from support.killing import run_killed
from support.mirrors import CDC, MIRROR
from support.projects import into, settings
from support.tables import on

pytestmark = on("postgres")

SEED = 1
LARGE_ROWS = 35_000
"""Enough for the mirror to keep its changes apart from its base."""
QUERIES = {
    "copy": "select * from {orders}",
    "joined": "select o.id, c.region, o.amount from {orders} o "
    "join {customers} c on c.id = o.customer where o.amount > 90",
    "totals": "select c.region as id, count(*) as n, sum(o.amount)::int as total from {orders} o "
    "join {customers} c on c.id = o.customer group by 1",
    "people": "select * from {customers}",
}
DELETING = {"strategy": "merge", "keys": "id", "on_delete": "delete", "schema_policy": "follow"}
# By pipeline: the connection, the options, and the rows that are current.
SINKS = {
    "copy": ("it", DELETING, "select * from mart.copy"),
    "joined": (
        "it",
        DELETING | {"on_delete": "soft"},
        "select id, region, amount from mart.joined where _pz_deleted_at is null",
    ),
    "totals": ("duck", {"strategy": "replace"}, "select * from mart.totals"),
    "people": (
        "it",
        {"strategy": "scd2", "keys": "id"},
        "select id, region from mart.people where valid_to is null",
    ),
}
OVERLAPS = """
    select 1 from mart.people a join mart.people b on a.id = b.id and a.valid_from < b.valid_from
    where a.valid_to is null or a.valid_to > b.valid_from"""


class Shop:
    """Orders and customers in Postgres, changed at random."""

    def __init__(self, tables, store, rows):
        self.tables = tables
        self.random = Random(SEED)
        self.ids = count(10**6)
        tables.sql(
            "create table customers (id int primary key, region text)",
            "create table orders (id int primary key, customer int, amount int, note text, a date)",
            "alter table orders alter note set storage external",
            "insert into customers select n, 'r' || n % 3 from generate_series(0, 9) n",
            f"insert into orders select n, n % 10, n % 97 from generate_series(1, {rows}) n",
            "create publication pz_it for table orders, customers",
        )
        duck = {"connector": "duckdb", "path": "mart_file.db"}
        self.connections = {"duck": duck, "files": {"connector": "localfiles", "root": "in"}}
        tables.connect(also=self.connections).write(settings(store=store, engine={"threads": 1}))

    def read(self, sync, names=QUERIES):
        sources = {name: self.tables.source(name, sync=sync) for name in ("orders", "customers")}
        return self.write_pipelines(sources, names)

    def write_pipelines(self, sources, names):
        self.names = names
        for name in names:
            connection, options, _ = SINKS[name]
            sql = into(f"mart.{name}", QUERIES[name].format(**sources), connection, **options)
            self.tables.write(**{name: sql})
        return self

    def change(self):
        number, new = self.random.randrange(10), next(self.ids)
        some = f"id in (select id from orders order by md5(id::text || {new}) limit 3)"
        self.tables.sql(
            self.random.choice(
                [
                    f"insert into orders values ({new}, {number}, 95, repeat('x', 9000))",
                    f"update orders set amount = amount + 50 where {some} or id >= 1000000",
                    f"update orders set id = -id, customer = {number} where {some} or id > 999999",
                    f"delete from orders where {some}",
                    f"update customers set region = 'r{new}' where id = {number}",
                    f"delete from customers where id = {number}",
                    f"insert into customers values ({number}, 'back') on conflict do nothing",
                ]
            )
        )

    def run_and_compare(self):
        self.tables.run()
        self.compare()

    def compare(self):
        for name in self.names:
            connection, _, current = SINKS[name]
            wanted = QUERIES[name].format(orders="orders", customers="customers")
            if connection == "duck":
                with duckdb.connect(self.tables.root / "mart_file.db") as db:
                    assert sorted(db.execute(current).fetchall()) == sorted(self.tables.sql(wanted))
            else:
                differences = (
                    f"({wanted} except all {current}) union all ({current} except all {wanted})"
                )
                assert self.tables.sql(differences) == [], name
        assert "people" not in self.names or self.tables.sql(OVERLAPS) == []


@pytest.mark.parametrize(("sync", "store"), [(MIRROR, "on"), (CDC, "on"), (CDC, "off")], ids=str)
def test_through_every_kind_of_change(tables, sync, store):
    shop = Shop(tables, store, LARGE_ROWS if store == "on" else 200).read(sync)

    def late_commit():
        shop.run_and_compare()
        with closing(tables.place.open()) as slow:
            slow.execute(f"begin; insert into orders values ({next(shop.ids)}, 1, 99)")
            shop.change()
            shop.run_and_compare()
            slow.execute("commit")

    def added_column():
        tables.sql(f"alter table orders add c{next(shop.ids)} int default 5")

    def write_by_another():
        tables.sql("update mart.copy set amount = -1 where id % 7 = 0", "delete from mart.joined")

    events = [late_commit, added_column, write_by_another, *[shop.change] * 9]
    shop.random.shuffle(events)
    events += [lambda: tables.sql("truncate orders"), late_commit, shop.change]
    shop.run_and_compare()
    for event in events:
        event()
        for _ in range(3):
            shop.change()
        shop.run_and_compare()


@pytest.mark.parametrize("sync", [MIRROR, CDC], ids=str)
def test_after_runs_that_overlap(tables, sync):
    shop = Shop(tables, "on", 200).read(sync)

    def change_and_run(_):
        shop.change()
        tables.run()

    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            list(pool.map(change_and_run, range(3)))
            shop.compare()


KILL_POINTS = {"mirror": 31, "cdc": 37, "files": 31}
"""How many changes one run makes: to the mirror, its slot, the store and the destination."""


@pytest.mark.parametrize("mode", KILL_POINTS)
def test_after_a_kill_at_each_step(tables, mode):
    shop = Shop(tables, "on", 20)

    def change(step):
        tables.sql(
            f"insert into orders values ({100 + step}, 1, 1)",
            f"update orders set amount = {step} where id = 1",
            f"delete from orders where id = {98 + step}",
        )
        if mode == "files":
            for name, wanted in ("a", "id < 100"), (step, f"id = {100 + step}"):
                rows = tables.sql(f"select id, customer, amount from orders where {wanted}")
                text = "id,customer,amount\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)
                tables.write({f"in/orders/{name}.csv": text})
            (tables.root / f"in/orders/{step - 2}.csv").unlink(missing_ok=True)

    def recover_and_sweep():
        """Else a sweep would fall due in one of the killed runs, and give that more steps."""
        tables.write(settings(store={"max_size": "1KB"}, engine={"threads": 1}))
        shop.run_and_compare()
        tables.write(settings(store="on", engine={"threads": 1}))

    if mode == "files":
        tables.sql("alter table orders drop note, drop a")
        files = "{{ source('files', 'orders', path: 'orders', sync: {mode: 'mirror'}) }}"
        shop.write_pipelines({"orders": files}, ["copy"])
    else:
        shop.read({"mode": mode}, ["copy"])
    change(0)
    recover_and_sweep()
    for step in count(1):
        change(step)
        was_killed = run_killed(tables, step)
        recover_and_sweep()
        if not was_killed:
            break
    assert step - 1 == KILL_POINTS[mode]


def test_after_a_kill_at_each_step_of_a_first_capture(tables):
    shop = Shop(tables, "off", 20).read(CDC, ["copy"])
    for step in count(1):
        tables.sql("truncate orders", f"insert into orders values ({step}, 1, 1)")
        was_killed = run_killed(tables, step)
        tables.sql("update orders set amount = 2")
        shop.run_and_compare()
        if not was_killed:
            break
    assert step > 10
