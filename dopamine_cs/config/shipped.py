"""The classes that a gin file can select without an import. A new one is added here."""

from dopamine_cs.learning.categorical_ratios import ExponentialBinsRatio, LinearBinsRatio, LogRatio, TemperedRatio
from dopamine_cs.learning.dice import DICERatio
from dopamine_cs.learning.networks import (
    CoarseNetwork,
    DenseNetwork,
    MinAtarNetwork,
    NatureNetwork,
    Network,
    SmallNetwork,
)
from dopamine_cs.learning.optimizers import Adam, Optimizer, RMSProp
from dopamine_cs.learning.ratio_base import RatioModel
from dopamine_cs.learning.regression_ratios import COPRatio, DCOPRatio, PoissonRatio, QuantileLogRatio
from dopamine_cs.learning.torsos import Torso
from dopamine_cs.learning.value_models import C51, QRDQN, ValueModel
from dopamine_cs.loggers import Logger
from dopamine_cs.loggers.services import MLflow, WandB

SELECTABLE = (Logger, Network, Optimizer, RatioModel, Torso, ValueModel)
CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(LogRatio, LinearBinsRatio, ExponentialBinsRatio, TemperedRatio, DCOPRatio, COPRatio, QuantileLogRatio),
        *(PoissonRatio, DICERatio),
        *(Network, NatureNetwork, SmallNetwork, CoarseNetwork, MinAtarNetwork, DenseNetwork),
        *(C51, QRDQN, Adam, RMSProp, MLflow, WandB),
    )
}
