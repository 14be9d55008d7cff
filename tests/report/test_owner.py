"""Pages and alerts read a check's owner alike."""

from checkmill.report.runs import owner_of
from checkmill.targets.pointers import owner_in


def test_of_two_owners_the_pages_show_the_one_that_is_told():
    metadata = ("owner=sales", "owner = ops")
    assert (owner_of({"metadata": metadata}), owner_in(metadata)) == ("ops", "ops")
