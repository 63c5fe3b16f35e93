//! Submitting a study to Slurm.
