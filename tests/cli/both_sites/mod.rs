//! Each of these tests runs twice: in the owner's checkout, and as by default, on a branch that the run lands.

#[path = "."]
mod in_place {
    type Project = crate::support::ProjectOn<false>;

    mod run_proof;
    mod run_resume;
    mod run_tests;
    mod run_tree;
    mod run_verdicts;
}

#[path = "."]
#[expect(clippy::duplicate_mod)]
mod on_branch {
    type Project = crate::support::ProjectOn<true>;

    mod run_proof;
    mod run_resume;
    mod run_tests;
    mod run_tree;
    mod run_verdicts;
}
