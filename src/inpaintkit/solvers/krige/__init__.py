"""Kriging: the Bayesian regression of Sain et al., with a nested variogram model as the prior in place of a plane."""
