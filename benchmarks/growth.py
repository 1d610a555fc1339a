"""How time and memory follow the size of the work. Bare scripts vouch for the rows."""

from benchmarks.layers import layered_graph
from benchmarks.projects import Graph, Model, bare_script, pz_project
from benchmarks.tpch import query_graph, scaled, tables
from benchmarks.workload import Bench, Target, Workload

# Both sides of the self-join are long and carry text, so that its hash table has to spill.
_WIDE_JOIN = """\
SELECT o_orderpriority, a.l_shipmode, count(*) AS pairs,
    count(*) FILTER (a.l_comment < b.l_comment) AS ascending,
    max(b.l_shipinstruct || o_comment) AS last_note,
    sum(a.l_extendedprice + b.l_extendedprice) AS gross
FROM $lineitem AS a
JOIN $lineitem AS b ON a.l_orderkey = b.l_orderkey AND a.l_linenumber + 1 = b.l_linenumber
JOIN $orders ON a.l_orderkey = o_orderkey
GROUP BY ALL"""


def rows(bench: Bench) -> Workload:
    scale = scaled(bench, 2)
    base, tenfold = (query_graph(bench, "csv", size) for size in (scale / 10, scale))
    return _tenfold(
        bench, f"the CSV pipelines at scale {scale / 10:g} and {scale:g}", base, tenfold
    )


def pipelines(bench: Bench) -> Workload:
    count = 4 if bench.small else 200
    base, tenfold = (layered_graph(bench, size) for size in (count, count * 10))
    return _tenfold(bench, f"{count} and {count * 10:,} small pipelines", base, tenfold)


def beyond_memory(bench: Bench) -> Workload:
    sources = tables(bench, "csv", scaled(bench, 2), ["lineitem", "orders"])
    # DuckDB needs some memory for each thread, so their number cannot follow the machine.
    settings: dict[str, str | int] = {"memory_limit": "400MB", "threads": 2}
    graph = Graph(sources, [Model("neighbours", _WIDE_JOIN, written=True)], settings)
    size = sum(path.stat().st_size for path in sources.values()) / 1e6
    return Workload(
        f"loading and joining {size:,.0f} MB of CSV must finish within {settings['memory_limit']}",
        [pz_project(bench, graph), bare_script(bench, graph)],
        warm_up=False,
    )


def _tenfold(bench: Bench, title: str, base: Graph, tenfold: Graph) -> Workload:
    return Workload(
        title,
        [
            tool(bench, graph, variant)
            for variant, graph in (("base", base), ("tenfold", tenfold))
            for tool in (pz_project, bare_script)
        ],
        [Target("pz tenfold", ["pz base"], 10), Target("pz tenfold", ["pz base"], 10, "memory")],
        warm_up=False,
    )
