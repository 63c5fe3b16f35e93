//! Reading a study file.
