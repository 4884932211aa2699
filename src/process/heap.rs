//! How the C library's allocator is to treat large blocks.

/// By default glibc keeps a freed block of up to 32 MB for the thread that had it. A run's threads each read the
/// whole memory, so it would grow to many times what it uses. A fixed threshold turns that off: see mallopt(3).
pub fn return_large_blocks() {
    // SAFETY: it takes two numbers, and is called before there is a second thread.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
