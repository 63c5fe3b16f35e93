//! Sparing glibc's allocator its calls to the kernel.

/// glibc hands the top of a heap back to the kernel after each fit and faults it in again for the
/// next, which can cost more than the fit. Freeing one large block raises its threshold for that
/// to twice the block's size (mallopt(3)). Called again on another thread, this grows that
/// thread's heap at once and not a page at a time. The block is never touched.
pub(crate) fn keep_freed_memory() {
    // glibc learns from blocks of up to 32 MiB.
    const BLOCK_BYTES: usize = 30 << 20;
    drop(std::hint::black_box(Vec::<u8>::with_capacity(BLOCK_BYTES)));
}
