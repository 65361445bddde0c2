"""The user's own choice of games and groups, and their labels and order."""

import dataclasses
from collections.abc import Collection, Sequence

from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.reports.groups import Group, group_runs
from dopamine_cs.reports.run import Run


@dataclasses.dataclass(frozen=True)
class Naming:
    """As the flags give them. A name is a method's, or a group's label."""

    games: Sequence[str] = ()
    only: Sequence[str] = ()
    labels: Sequence[str] = ()  # NAME=TEXT
    order: Sequence[str] = ()
    colours: Sequence[str] = ()  # NAME=COLOUR


def kept(runs: Sequence[Run], wanted: Naming) -> Sequence[Run]:
    known = {run.game.lower(): run.game for run in runs}
    if unknown := [game for game in wanted.games if game.lower() not in known]:
        raise UserError(f"--games: no run has the game {unknown[0]!r}.{did_you_mean(unknown[0], known.values())}")
    if games := {known[game.lower()] for game in wanted.games}:
        runs = [run for run in runs if run.game in games]
    if wanted.only:
        runs = [run for group in named("--only", wanted.only, group_runs(runs)) for run in group.runs]
    if not any(len(run.metrics) for run in runs):
        raise UserError("None of the runs that --games and --only keep has finished an iteration.")
    return runs


def named(flag: str, texts: Sequence[str], groups: Sequence[Group]) -> list[Group]:
    """In the order in which they are named. A text that names nothing as a whole is a list, with commas."""
    found = []
    for text in texts:
        for name in [text] if _answering_to(text, groups) else filter(str.strip, text.split(",")):
            if not (matches := _answering_to(name, groups)):
                raise UserError(f"{flag}: no method or group is named {name!r}.{did_you_mean(name, names_of(groups))}")
            found += matches
    return list(dict.fromkeys(found))


def assignments(flag: str, texts: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """From texts such as NAME=VALUE, where either side may hold a = of its own."""
    found: dict[str, str] = {}
    for text in texts:
        splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == "="]
        if not (usable := [(name, value) for name, value in splits if name in known and value]):
            nearest = did_you_mean(splits[0][0], known) if splits and splits[0][0] not in known else ""
            raise UserError(f"{flag}: {text!r} is not a name in this report, then =, then a value.{nearest}")
        found.update(usable[-1:])
    return found


def arrange(groups: Sequence[Group], labels: dict[str, str], order: Sequence[str]) -> list[Group]:
    """Labels the groups, and returns them in `order`, then in that of their labels, and then as they were."""
    labelled = [group for name in labels for group in _answering_to(name, groups)]
    for group in groups:
        group.first_label, label = group.label, group.label
        if group.method in labels and label not in labels:
            label = labels[group.method] + label.removeprefix(group.method)
        group.label = labels.get(group.first_label, label)
    if twice := [group.label for group in groups if [other.label for other in groups].count(group.label) > 1]:
        raise UserError(f"--label: two groups would both be {twice[0]!r}.")
    return list(dict.fromkeys([*named("--order", order, groups), *labelled, *groups]))


def names_of(groups: Sequence[Group]) -> list[str]:
    return [name for group in groups for name in group.names]


def _answering_to(name: str, groups: Sequence[Group]) -> list[Group]:
    return [group for group in groups if name.strip() in group.names]
