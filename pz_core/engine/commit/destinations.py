"""Gives a sink the positions that belong to the place where it now writes."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from pz_core.connectors.api import AnyConnector, Stage, Survey, digest
from pz_core.engine.commit.lease import Lease
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.secrets import Scrubber
from pz_core.state.records import Destination
from pz_core.state.state import State

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def new_destination(graph: Graph, sink: SinkNode, connector: AnyConnector) -> Destination:
    """The record of the sink's present address, as if it had never been written."""
    sink = graph.of_any_run.get(SinkNode, sink.name)
    shown = connector.address(sink.entity, sink.options)
    shown = re.sub(r"^(https?://[^/]+).*", r"\1", shown)  # The path of a webhook is its password.
    shown = re.sub(r"\?{8,}", "*", shown)
    return Destination(address=_address(sink, connector), shown=Scrubber(graph.secrets).text(shown))


def _address(sink: SinkNode, connector: AnyConnector) -> str:
    if identity := connector.write_identity(sink.entity, sink.options):
        return digest([sink.connector, identity.name, identity.variant])
    return digest([sink.connector, connector.address(sink.entity, sink.options)])


def accept_destination(state: State, sink: str, new: Destination) -> None:
    """For a repair by hand, which is about the present address whatever that holds.

    At a new one, each of the sink's positions is in doubt until it has been set.
    """
    known = state.destinations(sink, unless_known=new)
    sources = {source for each in known for source in each.positions}
    chosen = _at(new.address, known) or new.model_copy(update={"in_doubt": tuple(sorted(sources))})
    accepted = chosen.model_copy(update={"starts_afresh": False, "gap": None})
    state.switch_destination(sink, accepted, new)


def has_had_destination(state: State, sink: str, new: Destination) -> bool:
    return _at(new.address, state.destinations(sink, unless_known=new)) is not None


class DestinationChoice(Frozen, kw_only=True):
    """For one sink, whose lease is held and whose open intent is yet to be settled."""

    graph: Graph
    lease: Lease
    stage: Stage
    full_refresh: bool

    @property
    def _sink(self) -> SinkNode:
        return self.lease.sink

    def make(self) -> bool:
        """Put the right positions in force. Returns whether the sink must start afresh anyway."""
        state = self.lease.state
        new = new_destination(self.graph, self._sink, self.lease.connector)
        known = state.destinations(self._sink.name, unless_known=new)
        chosen = self._choose(new, known)
        state.switch_destination(self._sink.name, chosen, new)
        if chosen.gap and not self.full_refresh:
            self._warn_of_gap(chosen.gap)
        return chosen.starts_afresh

    def _choose(self, new: Destination, known: Sequence[Destination]) -> Destination:
        """`known` begins with the destination that the sink had until now."""
        own = _at(new.address, known)
        if not any(each.positions or each.intent for each in known):
            return own or new
        if self.full_refresh:  # If it fails, the next run must still ask what a new place holds.
            return own or new.model_copy(update={"starts_afresh": True})
        is_as_usual = own is known[0] and not known[0].starts_afresh
        if is_as_usual and not self._sink.is_incremental:
            return known[0]

        tokens = {token for each in known for token in each.tokens}
        survey = self._survey(None if is_as_usual else tokens)
        if survey and survey.is_table:
            is_unproven = own is None or own.starts_afresh
            if not survey.exists or (survey.is_empty and is_unproven):
                return self._for_bare_table(own, new, survey)
        if survey and (held := _last_held(survey, known, own)):
            if held is not own:
                self.stage.notify(f"goes on from {held.shown}, whose last delivery is here")
            return held.moved_to(new)
        if own and (own.positions or not own.starts_afresh):
            if survey and not survey.exists and own.expects_rows:
                self._warn_of_gap(f"{new.shown} is gone, with the files that were delivered to it")
            if survey and survey.is_table and own.positions:  # Even if they were set by hand.
                own = own.model_copy(update={"expects_rows": True})
            return own.moved_to(new)
        return self._for_unknown_place(new, known[0], survey)

    def _survey(self, tokens: set[str] | None) -> Survey | None:
        lease, sink = self.lease, self._sink
        of_any_run = self.graph.of_any_run.get(SinkNode, sink.name)
        if _address(sink, lease.connector) != _address(of_any_run, lease.connector):
            return None  # Each run writes to a place of its own.
        request = lease.request(token="")
        return lease.retrying(
            lambda: lease.connector.survey(request, tokens, self.stage), self.stage
        )

    def _for_bare_table(
        self, own: Destination | None, new: Destination, survey: Survey
    ) -> Destination:
        if own and not (own.expects_rows or own.starts_afresh or own.intent):
            return own  # It has got no rows yet, or its position was set by hand.
        if self._sink.is_incremental:
            finding = "is empty" if survey.exists else "does not exist"
            self.stage.notify(f"loads from the start, since {new.shown} {finding}")
        # Its positions are kept until rows are committed, since the table may yet come back.
        return (own or new).model_copy(update={"starts_afresh": True})

    def _for_unknown_place(
        self, new: Destination, former: Destination, survey: Survey | None
    ) -> Destination:
        sink = self._sink
        if not sink.is_incremental:
            return new
        if survey and survey.is_table:
            repairs = " and ".join(
                f"`pz state set {source.full_name} VALUE --sink {sink.name}`"
                for source in self.graph.all(SourceNode, sink.follows)
            )
            raise ConnectorError(
                Code.OTHER_DESTINATION,
                f"{new.shown} has rows, but not this sink's last delivery, so its position there "
                "is not known",
                "to load every row into it, run with --full-refresh; to go on from the rows that "
                f"it has, run {repairs}",
            )
        gap = f"this sink wrote to {former.shown}, and now writes to {new.shown}"
        taken_over = {"positions": former.positions, "in_doubt": former.in_doubt}
        return new.model_copy(update=taken_over | {"gap": gap if former.positions else None})

    def _warn_of_gap(self, finding: str) -> None:
        self.stage.warn(
            Code.INCREMENTAL_GAP,
            f"{finding}; it gets only the rows above the sink's position",
            "for the earlier rows too, empty it and run with --full-refresh. To keep a place for "
            "development apart, give it one of the `targets` in project.yml",
        )


def _at(address: str, known: Sequence[Destination]) -> Destination | None:
    return next((each for each in known if each.address == address), None)


def _last_held(
    survey: Survey, known: Sequence[Destination], own: Destination | None
) -> Destination | None:
    """Whose rows the place has. A copy also holds the deliveries of what it was copied from."""

    def recency(destination: Destination) -> tuple[bool, datetime, bool]:
        intent = destination.intent
        holds_intent = intent is not None and intent.token in survey.tokens
        return holds_intent, destination.delivered_at or _LONG_AGO, destination is own

    held = [each for each in known if not survey.tokens.isdisjoint(each.tokens)]
    return max(held, key=recency, default=None)
