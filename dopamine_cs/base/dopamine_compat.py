"""Works round the faults of dopamine-rl 4.1.2. Import this before anything from `dopamine`."""

import contextlib
import importlib.util
import inspect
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

__all__ = ["atari_lib", "dqn_agent", "rainbow_agent", "runner_saw_a_terminal"]


def runner_saw_a_terminal() -> bool | None:
    """Whether the episode that Dopamine's Runner is now ending was terminal. None if no Runner is ending one.

    The Runner tells only its JAX agents, and takes the emulator's own limit of 100,000 frames for a terminal.
    """
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "_end_episode" and "terminal" in frame.f_locals):
        frame = frame.f_back
    if frame is None:
        return None
    environment = getattr(frame.f_locals["self"]._environment, "environment", None)
    ale = getattr(getattr(environment, "unwrapped", None), "ale", None)
    ran_out_of_frames = ale and ale.game_truncated() and not ale.game_over(with_truncation=False)
    return bool(frame.f_locals["terminal"]) and not ran_out_of_frames
