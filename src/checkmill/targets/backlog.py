"""Which waiting message to try next, so that a recipient who is down costs a few attempts however many wait."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from checkmill.storage.ledger import Message
from checkmill.targets.channels.base import DeliveryError, PassingError, RefusedError, UnreachableError

# Else a recovery could arrive before its failure. Not for ever, since a server may never take the earlier message.
_HOLDS_UP_LATER_ONES = timedelta(days=1)
_MOST_FAILURES_IN_A_ROW = 3

_Address = tuple[str, str]
"""A target and a recipient."""


class Turn(NamedTuple):
    """One attempt's worth of a message."""

    message: Message
    recipients: tuple[str, ...]

    @property
    def addresses(self) -> list[_Address]:
        return [(self.message.target, recipient) for recipient in self.recipients]


class Backlog:
    """After a few failures in a row, a recipient's messages are put off, except a few samples. If one of those
    arrives, the fault lay in the messages that failed, and all the rest are tried, oldest first.
    """

    def __init__(self, turns: Sequence[Turn], fresh: Collection[str]) -> None:
        """Oldest first. The messages of the run itself, whose ids are in `fresh`, always have their turns."""
        self._waiting, self._fresh = deque(turns), fresh
        self._recent_since = datetime.now(UTC) - _HOLDS_UP_LATER_ONES
        self._places = {turn.message.id: place for place, turn in enumerate(turns)}
        self._samples = set(self._sampled(turns))
        self._put_off: list[Turn] = []
        self._is_starting_over = False
        self._failures_in_a_row: Counter[_Address] = Counter()
        self._latest_error: dict[_Address, DeliveryError] = {}
        self._held_up: set[_Address] = set()
        self._reached_since: set[_Address] = set()
        """Those that took a message after others had been put off."""

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, most: int) -> list[Turn]:
        batch: list[Turn] = []
        while self._waiting and len(batch) < most:
            if not self.passes_over(turn := self._waiting.popleft()):
                batch.append(turn)
        if batch or not self._is_starting_over:
            return batch
        self._waiting = deque(sorted(self._put_off, key=lambda turn: self._places[turn.message.id]))
        self._put_off, self._is_starting_over = [], False
        return self.take(most)

    def put_back(self, turns: Sequence[Turn]) -> None:
        self._waiting.extendleft(reversed(turns))

    def passes_over(self, turn: Turn) -> bool:
        """Put the turn off if there is no hope for it now, or if earlier ones have new hope."""
        if is_put_off := self._is_starting_over or self._is_hopeless(turn):
            self._put_off.append(turn)
        return is_put_off

    def is_recent(self, message: Message) -> bool:
        return message.created > self._recent_since

    def holding_up(self, turn: Turn) -> dict[str, DeliveryError]:
        """By recipient: why an earlier message, which must arrive first, is still waiting."""
        return {address[1]: self._latest_error[address] for address in turn.addresses if address in self._held_up}

    def note(self, turn: Turn, failures: Mapping[str, DeliveryError]) -> None:
        for address in turn.addresses:
            error = failures.get(address[1])
            if error and not isinstance(error, RefusedError):
                self._latest_error[address] = error
                self._failures_in_a_row[address] += (
                    _MOST_FAILURES_IN_A_ROW if isinstance(error, UnreachableError) else 1
                )
                if isinstance(error, PassingError) and self.is_recent(turn.message):
                    self._held_up.add(address)
            elif self._failures_in_a_row.pop(address, 0) >= _MOST_FAILURES_IN_A_ROW:
                self._is_starting_over |= address not in self._reached_since
                self._reached_since.add(address)

    def passed_over(self) -> Iterator[tuple[Message, str, DeliveryError]]:
        for turn in self._put_off:
            yield from ((turn.message, address[1], self._latest_error[address]) for address in turn.addresses)

    def _sampled(self, turns: Sequence[Turn]) -> Iterator[tuple[_Address, str]]:
        """The first message of the last day, the newest, and an old one by chance, so that none is put off for ever."""
        by_address: dict[_Address, list[Message]] = defaultdict(list)
        for turn in turns:
            for address in turn.addresses:
                by_address[address].append(turn.message)
        for address, messages in by_address.items():
            recent = [each for each in messages if self.is_recent(each)]
            old = [each for each in messages[_MOST_FAILURES_IN_A_ROW:] if not self.is_recent(each)]
            chosen = (*recent[:1], messages[-1], *random.sample(old, min(len(old), 1)))
            yield from ((address, each.id) for each in chosen)

    def _is_hopeless(self, turn: Turn) -> bool:
        def is_down(address: _Address) -> bool:
            if self._failures_in_a_row[address] < _MOST_FAILURES_IN_A_ROW or address in self._reached_since:
                return False
            is_silent = isinstance(self._latest_error[address], UnreachableError)
            return (address, key) not in self._samples or (is_silent and not self.is_recent(turn.message))

        key = turn.message.id
        return key not in self._fresh and all(each in self._held_up or is_down(each) for each in turn.addresses)
