//! Finding what matters in the memory: search, and the packet that a fresh agent starts with.

pub mod brief;
pub mod corpus;
pub mod handoff;
pub mod packet;
pub mod search;
pub mod terms;
pub mod tokens;

/// `work` on each of `inputs`, in order. Threads are used only where `bytes` of text repay their start.
pub fn in_parallel<T: Sync, R: Send>(inputs: &[T], bytes: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if bytes < 512 << 10 {
        return inputs.iter().map(work).collect();
    }
    std::thread::scope(|scope| {
        let shares = inputs.chunks(inputs.len().div_ceil(8).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<R>>())).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
