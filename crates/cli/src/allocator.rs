//! The memory allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has freed memory go back to the system at once. mimalloc would keep it for a second, and even
/// 10 ms lets a stream of large entries take a node far past its `--cache-size`.
#[allow(unsafe_code)]
pub fn return_memory_promptly() {
    // SAFETY: it stores an integer in mimalloc's table of options, which has this entry.
    unsafe { libmimalloc_sys::mi_option_set_default(libmimalloc_sys::mi_option_purge_delay, 0) }
}
