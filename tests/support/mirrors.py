"""Projects that read one entity twice: through a mirror, and in full."""

from support.places import Place, Trial
from support.projects import settings

MIRROR = {"mode": "mirror"}
KEEPING = MIRROR | {"deletes": "ignore"}
CDC = {"mode": "cdc"}
LOADS_IN_FULL = "loads in full"


def fetched(node):
    """The rows that it has fetched, inserted, updated and deleted."""
    changes = node.changes
    return changes.fetched, changes.inserted, changes.updated, changes.deleted


def loaded_in_full(node):
    return any(notice.startswith(LOADS_IN_FULL) for notice in node.notices)


def mirror_files(project):
    return sorted((project.root / ".pz/store/v1/data").iterdir())


class Mirrored:
    """The pipeline `seen` reads the mirror, and `full` the same entity through `twin`."""

    def __init__(self, project, connection, entity, *, ordered=False):
        self.project = project
        self.connection, self.entity, self.ordered = connection, entity, ordered
        self.source = f"src_{connection}__{entity}"

    def read_with(self, sync, store="off", **options):
        listed = "".join(f", {key}: {value!r}" for key, value in options.items())
        seen = f"source({self.connection!r}, {self.entity!r}, sync: {sync!r}{listed})"
        listed = listed.replace(f", publication: {options.get('publication')!r}", "")
        full = f"source('twin', {self.entity!r}{listed})"
        self.project.write(
            settings(store=store),
            seen=f"select * from {{{{ {seen} }}}} where true",
            full=f"select * from {{{{ {full} }}}} where true",
        )
        return self

    def refresh(self, **options):
        """The source's result, once its rows are known to be those of a full read."""
        outcome = self.project.run([self.source, "seen", "full"], **options)
        assert outcome["seen"].columns == outcome["full"].columns
        with self.project.staging(outcome) as db:
            order = "" if self.ordered else "order by all"
            seen, full = (
                db.execute(
                    f"from (select columns(*)::varchar from staging.{name}) {order}"
                ).fetchall()
                for name in ("seen", "full")
            )
        assert seen == full
        return outcome[self.source]

    def rows(self, **options):
        """Those of the mirror, sorted. The source's result is kept as `last`."""
        outcome = self.project.run([self.source, "seen"], **options)
        self.last = outcome[self.source]
        with self.project.staging(outcome) as db:
            return db.execute("from staging.seen order by all").fetchall()

    def refused(self, **options):
        return self.project.attempt([self.source], **options).error


def mirror_of(trial, entity="t", **how):
    """For a `Trial`, whose connection is `it`."""
    connection = {"retry": {"base_delay": "1ms"}} | trial.place.connection
    trial.connect(also={"twin": connection})
    return Mirrored(trial, "it", entity, **how)


class Landing(Mirrored):
    def __init__(self, root):
        trial = Trial(root, Place({"connector": "localfiles", "root": "in"}))
        super().__init__(mirror_of(trial).project, "it", "t", ordered=True)
        self.read_with(MIRROR, path="t")

    def put(self, **texts):
        """By each file's name, with an underscore for its dot. None removes it."""
        for name, text in texts.items():
            path = f"in/t/{name.replace('_', '.')}"
            if text is None:
                (self.project.root / path).unlink()
            else:
                self.project.write({path: text})
        return self
