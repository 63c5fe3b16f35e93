//! Sparing glibc's allocator its calls to the kernel.

/// glibc hands the top of a heap back to the kernel after each fit and faults it in again for the
/// next, which costs up to a fifth of a fit. Freeing one large block raises its threshold for that
/// to twice the block's size (mallopt(3)). Called again on another thread, this grows that
/// thread's heap at once and not a page at a time. The block is never touched.
pub(crate) fn keep_freed_memory() {
    const BLOCK_BYTES: usize = 16 << 20;
    drop(std::hint::black_box(Vec::<u8>::with_capacity(BLOCK_BYTES)));
}
