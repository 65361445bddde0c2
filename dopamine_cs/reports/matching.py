"""Which groups are compared, on which games and at which lengths, so that a short group moves no longer one."""

from collections.abc import Iterator, Mapping, Sequence

from dopamine_cs.reports.groups import Group, baseline_of, differences
from dopamine_cs.reports.scores import PILOT_SHARE, UNEVENNESS, Cell, shared_length

Cells = Mapping[Group, Mapping[str, Cell]]  # By group and game.
Lengths = dict[str, int]  # By game.


def choose_baseline(group: Group, baselines: Sequence[Group], cells: Cells) -> Group | None:
    """The nearest in settings, then the longest. A pilot or an unfinished one serves only for want of another."""
    shared = {b: _shared(cells[group], cells[b]) for b in baselines}
    reach = {b: max(shared[b].values(), default=0) for b in baselines}
    enough = PILOT_SHARE * max(reach.values())
    long = {b: [cells[b][game] for game, length in shared[b].items() if length >= enough] for b in baselines}
    usable = [b for b in baselines if any(cell.settled for cell in long[b])] or [b for b in baselines if long[b]]
    ranks = {b: (differences(group, b), -reach[b]) for b in usable}
    return baseline_of(group, [b for b in usable if ranks[b] == min(ranks.values())])


def comparisons(ours: Mapping[str, Cell], theirs: Mapping[str, Cell]) -> Iterator[Lengths]:
    """The games that two groups share, in sets that may be averaged."""
    lengths = _shared(ours, theirs)
    return _sets_of_games(lengths, {game: ours[game].settled and theirs[game].settled for game in lengths})


def panels(cells: Cells) -> list[tuple[Lengths, list[Group]]]:
    """One for each group's games and length, with the groups that are as long. The longest comes first."""
    found = {}
    for anchor, own in cells.items():
        for games in map(tuple, comparisons(own, own)):
            members = [group for group in cells if _joins(group, anchor, games, cells)]
            lengths = {game: min(shared_length(own[game], cells[m][game]) for m in members) for game in games}
            found[games, *members] = lengths, members
    return sorted(found.values(), key=lambda panel: (-max(panel[0].values()), -len(panel[0]), list(panel[0])))


def _joins(group: Group, anchor: Group, games: Sequence[str], cells: Cells) -> bool:
    if not _shared(cells[group], cells[anchor]).keys() >= set(games):
        return False
    pairs = [(cells[group][game], cells[anchor][game]) for game in games]
    slack = 0 if group.is_seeded and anchor.is_seeded else UNEVENNESS
    # Being behind on some games and ahead on others must not keep two groups apart.
    return sum(ours.length for ours, _ in pairs) >= (1 - slack) * sum(theirs.length for _, theirs in pairs) and all(
        ours.length >= theirs.length * (PILOT_SHARE if ours.settled >= theirs.settled else 1) for ours, theirs in pairs
    )


def _shared(ours: Mapping[str, Cell], theirs: Mapping[str, Cell]) -> Lengths:
    return {game: length for game in ours if game in theirs and (length := shared_length(ours[game], theirs[game]))}


def _sets_of_games(lengths: Lengths, settled: Mapping[str, bool]) -> Iterator[Lengths]:
    """A game with only a pilot or unfinished runs stays out of the other games' average."""
    left = dict(sorted(lengths.items()))
    while left:
        longest = max(left, key=left.__getitem__)
        alike = [g for g in left if left[g] >= PILOT_SHARE * left[longest] and settled[g] == settled[longest]]
        yield {game: left.pop(game) for game in alike}
