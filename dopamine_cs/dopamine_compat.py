"""Makes dopamine-rl 4.1.2 importable. Import this before anything from `dopamine`."""

import contextlib
import importlib.util
import io
import sys
import types
import warnings

import jax

# Dopamine imports OpenAI's baselines without declaring it, and uses it only for PPO.
if "baselines" not in sys.modules and importlib.util.find_spec("baselines") is None:
    for name in ("baselines", "baselines.common", "baselines.common.atari_wrappers"):
        sys.modules[name] = types.ModuleType(name)

# Dopamine's Runner imports tensorflow-probability, which looks for this table at its old address.
if not hasattr(jax.interpreters.xla, "pytype_aval_mappings"):
    with warnings.catch_warnings(action="ignore"):
        jax.interpreters.xla.pytype_aval_mappings = jax.core.pytype_aval_mappings

with contextlib.redirect_stderr(io.StringIO()):  # The old gym prints a notice.
    from dopamine.discrete_domains import atari_lib
    from dopamine.tf.agents.dqn import dqn_agent
    from dopamine.tf.agents.rainbow import rainbow_agent

__all__ = ["atari_lib", "dqn_agent", "rainbow_agent"]
