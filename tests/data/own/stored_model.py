import gin
import tensorflow as tf

from dopamine_cs.learning.ratio_base import RatioModel


@gin.configurable
class ScaledRatio(RatioModel):
    def __init__(self, problem):
        super().__init__(problem)
        self.scale = tf.Variable(1.0)
        self.offset = tf.Variable(0.0)

    def ratio(self, outputs):
        return tf.exp(self.scale * outputs[:, 0] + self.offset)

    def loss(self, batch):
        source = tf.where(batch.first, 1.0, tf.stop_gradient(self.ratio(batch.source)))
        return tf.square(self.ratio(batch.arrival) - 0.9 * batch.rho * source - 0.1), {}
