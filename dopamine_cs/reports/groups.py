"""Runs that differ only in game and seed form a group."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Sequence

from dopamine_cs.config.settings import WITHOUT_EFFECT
from dopamine_cs.reports.run import Run

_MAX_SETTINGS_IN_LABEL = 3


@dataclasses.dataclass(eq=False)
class Group:
    kind: str  # The method, as the ratio model and the replay scheme name it.
    code: str
    settings: dict[str, Hashable]  # Those that vary among the runs, and that this group has.
    runs: list[Run]
    label: str = ""
    first_label: str = ""  # Before the user gave it one.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.method, self.first_label, self.label])))

    @functools.cached_property
    def method(self) -> str:
        """The user's own name for it, as in a sweep, unless its runs have several."""
        names = {run.own_name for run in self.runs} - {""}
        return names.pop() if len(names) == 1 else self.kind

    @property
    def is_seeded(self) -> bool:
        """Stock Dopamine takes no seed: the number only names a folder."""
        return bool(self.runs[0].settings)


def varied_settings(runs: Sequence[Run]) -> list[str]:
    """Those with several values among the runs that have them. So a model's own do not vary with the method."""
    values = collections.defaultdict(set)
    for run in runs:
        for name, value in run.settings.items():
            values[name].add(value)
    return [name for name, seen in values.items() if len(seen) > 1]


def group_runs(runs: Sequence[Run]) -> list[Group]:
    varied = [name for name in varied_settings(runs) if name not in WITHOUT_EFFECT]
    by_key: dict[Hashable, Group] = {}
    for run in runs:
        settings = {name: run.settings[name] for name in varied if name in run.settings}
        key = (run.method, run.code, *settings.items())
        by_key.setdefault(key, Group(run.method, run.code, settings, [])).runs.append(run)
    groups = sorted(by_key.values(), key=_order)
    _label(groups, varied)
    return groups


def repeats(groups: Sequence[Group]) -> set[Run]:
    """All but the longest of the runs that share settings, data, game and seed, since they are not independent."""
    found, seen = set(), set()
    for group in groups:
        for run in sorted(group.runs, key=lambda run: -run.length):
            key = (group, run.game, run.seed, run.data, run.start)
            if key in seen and group.is_seeded:
                found.add(run)
            seen.add(key)
    return found


def baseline_of(group: Group, baselines: Sequence[Group]) -> Group | None:
    """The baseline that differs from `group` in the fewest settings, unless several tie."""
    counts = [differences(group, baseline) for baseline in baselines]
    if group in baselines or not baselines or counts.count(min(counts)) > 1:
        return None
    return baselines[counts.index(min(counts))]


def differences(group: Group, other: Group) -> int:
    """How many of the settings that both have differ. Code of the other's own counts as one."""
    return (other.code not in ("", group.code)) + sum(
        other.settings.get(name, value) != value for name, value in group.settings.items()
    )


def _order(group: Group) -> tuple[object, ...]:
    settings = [(name, isinstance(value, str), value) for name, value in group.settings.items()]
    return group.method, settings, group.kind, group.code


def _label(groups: Sequence[Group], varied: Sequence[str]) -> None:
    shown = varied if len(varied) <= _MAX_SETTINGS_IN_LABEL else _enough_to_tell_apart(groups, varied)
    parameters = collections.Counter(name.rpartition(".")[2] for name in shown)
    short = {name: last if parameters[last := name.rpartition(".")[2]] == 1 else name for name in shown}
    used: collections.Counter[str] = collections.Counter()
    for group in groups:
        namesakes = [other for other in groups if other.method == group.method]
        parts = [group.method, *(f"{short[n]}={group.settings[n]}" for n in shown if n in group.settings)]
        parts += [group.kind] * any(other.kind != group.kind for other in namesakes)
        parts += [f"code={group.code[:8]}"] * (bool(group.code) and any(o.code != group.code for o in namesakes))
        label = ", ".join(parts)
        used[label] += 1  # Different values can print alike, as 1 and '1' do.
        group.label = label if used[label] == 1 else f"{label} ({used[label]})"


def _enough_to_tell_apart(groups: Sequence[Group], varied: Sequence[str]) -> list[str]:
    def distinct(names: Sequence[str]) -> int:
        return len({(group.method, group.kind, group.code, *map(group.settings.get, names)) for group in groups})

    chosen = [name for name in ("data", "start") if name in varied]
    while distinct(chosen) < len(groups):
        chosen.append(max(varied, key=lambda name: distinct([*chosen, name])))
    return chosen
