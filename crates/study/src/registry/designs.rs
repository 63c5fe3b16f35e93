//! Built-in kinds.

pub(super) fn register(_registry: &mut super::Registry) {}
