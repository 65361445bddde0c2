"""Variables by name. A name is the path of attributes that leads to it, such as main_torso/conv1/kernel."""

from collections.abc import Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf

from dopamine_cs.base.errors import UserError

Variables = dict[str, tf.Variable]
_KERAS_LISTS = ("_layers", "_trainable_variables", "_non_trainable_variables")


def of_network(network: keras.Layer) -> Variables:
    names: dict[int, str] = {}
    for name, weight in _walk(network, "", {id(network)}):
        names.setdefault(id(weight), name)
    return {names[id(weight)]: weight.value for weight in network.weights}


def of_module(module: tf.Module, prefix: str) -> Variables:
    names: dict[int, str] = {}
    for path, variable in module._flatten(predicate=lambda item: isinstance(item, tf.Variable), with_path=True):
        names.setdefault(id(variable), "/".join(map(str, (prefix, *path))))
    return {names[id(variable)]: variable for variable in module.variables}


def read(variables: Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def write(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    wanted, saved = ({(name, tuple(x.shape)) for name, x in each.items()} for each in (variables, arrays))
    if differing := sorted({name for name, _ in wanted ^ saved}):
        raise UserError(
            f"The saved weights do not fit the network or ratio model, at {', '.join(differing[:4])}. "
            "Has its code changed?"
        )
    for name, variable in variables.items():
        variable.assign(arrays[name])


def _walk(layer: keras.Layer, prefix: str, seen: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    own = [*layer._trainable_variables, *layer._non_trainable_variables]
    # The attributes of Keras's own layers may change with its version, but not the names of their weights.
    is_keras = type(layer).__module__.startswith("keras.")
    attributes = {weight.name: weight for weight in own} if is_keras else vars(layer)
    members = [
        ("/".join(map(str, (name, *path))), member)
        for name in sorted(attributes)
        if name not in _KERAS_LISTS and not name.startswith("_self_")
        for path, member in keras.tree.flatten_with_path(attributes[name])
    ]
    for name, member in [*members, *enumerate([*own, *layer._layers])]:  # The rest go by position.
        if isinstance(member, keras.Variable):
            yield f"{prefix}{name}", member
        elif isinstance(member, keras.Layer) and id(member) not in seen:
            seen.add(id(member))
            yield from _walk(member, f"{prefix}{name}/", seen)
