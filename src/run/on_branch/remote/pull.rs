//! Taking in what other machines have put on the remote.

use crate::document::task::State;
use crate::error::{Error, Result};
use crate::git::CommitId;
use crate::journal::board::{Board, GATE, GateNote, Note, SHELVES};
use crate::journal::{ClosedElsewhere, Event};
use crate::results::Results;
use crate::run::context::Context;
use crate::run::on_branch::run_branch::RunBranch;
use crate::run::worktree::QUEUE;
use crate::run::{settings_change, verify};
use crate::text::shell_word;

/// Brings the branch to the board's tip.
pub fn branch(context: &Context, board: &Board, run_branch: &mut RunBranch) -> Result<()> {
    let old = run_branch.tip().clone();
    if board.tip.as_ref() == Some(&old) {
        return Ok(());
    }
    let Some(tip) = board.tip.as_ref().filter(|tip| run_branch.git().is_ancestor(&old, tip) == Ok(true)) else {
        let problem = format!("the branch {} was deleted or rewritten on {}", board.branch, board.remote.name);
        return Err(
            Error::environment(problem).hint("yours is whole; the same command goes on from what is there now")
        );
    };
    run_branch.pull(&context.events, tip)?;
    record(context, board, run_branch, &old)?;
    settings_change::require_none_between(&context.settings.store, &board.remote.git, &board.branch, [&old, tip])?;
    require_a_gate(context, board)
}

/// One machine without the gate would land what the others keep out.
pub fn require_a_gate(context: &Context, board: &Board) -> Result<()> {
    if context.settings.gate.is_some() {
        return Ok(());
    }
    let Some(GateNote { gate, .. }) = board.gate() else { return Ok(()) };
    Err(Error::environment(format!("other runs on {} have a gate, and this one has none", board.branch))
        .hint(format!("give it theirs: --gate {}", shell_word(&gate))))
}

/// Tells the run of the work between `old` and the branch's tip.
pub fn record(context: &Context, board: &Board, run_branch: &RunBranch, old: &CommitId) -> Result<()> {
    let format = "--format=%H %(trailers:key=Ctx-Task,valueonly,separator=%x2C)";
    let range = format!("{old}..{}", run_branch.tip());
    let log = run_branch
        .git()
        .call(&["log", "--reverse", "--topo-order", "--no-show-signature", format, &range, "--"])
        .text()?;
    let closed = |line: &str| {
        let (commit, id) = line.split_once(' ')?;
        let task = run_branch.memory.tasks.plan().get(id).filter(|task| task.state == State::Done)?;
        Some(ClosedElsewhere {
            id: task.id.clone().into(),
            title: task.title.clone(),
            commit: CommitId::new(commit),
        })
    };
    let closed: Vec<_> = log.lines().filter_map(closed).collect();
    if closed.is_empty() && run_branch.code_changes(old, run_branch.tip())?.is_empty() {
        return Ok(());
    }
    let gate_passed = take_gate(context, board, run_branch)?;
    context.events.record(Event::Pulled { commit: run_branch.tip().clone(), closed, gate_passed })
}

/// The next work is held against the tests that pass on the tip, so the queue needs the results of whoever landed it.
fn take_gate(context: &Context, board: &Board, run_branch: &RunBranch) -> Result<Option<bool>> {
    let Some((note, about)) = board.note(GATE).zip(board.gate()) else {
        return Ok(None);
    };
    let is_of_tip = about.commit == *run_branch.tip()
        || run_branch.code_changes(&about.commit, run_branch.tip()).is_ok_and(|paths| paths.is_empty());
    if !is_of_tip || !about.is_of(context.settings.gate.as_ref()) {
        return Ok(None);
    }
    let results: Option<Results> = note.body(run_branch.git())?;
    verify::store_results(&verify::last_gate_file(&context.run.of_worker(QUEUE)), results.as_ref())?;
    Ok(Some(about.passed))
}

/// Gives each shelf the name that it has on its own machine, which is the one in its task's notes.
pub fn shelves(board: &Board) -> Result<()> {
    let update =
        |(name, note): (&String, &Note)| format!("update refs/ctx/{} {}\n", &name[SHELVES.len()..], note.commit);
    let updates: String = board.notes_under(SHELVES).map(update).collect();
    board.remote.git.call(&["update-ref", "--stdin"]).input(updates.into_bytes()).run()
}
