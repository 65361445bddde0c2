"""The thesis's sections 2 to 4 on finite MDPs, in NumPy. Equation numbers are the thesis's.

Shapes: S states, A actions, K fixed atoms, N free atoms or quantiles, F features, B samples, and
X rows, which are states for ratios and state-action pairs for returns.
"""
