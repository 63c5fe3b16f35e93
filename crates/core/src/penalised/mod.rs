//! Gaussian frailty models, by penalised partial likelihood.
