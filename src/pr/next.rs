//! What a look at an issue or a pull request comes to.

use crate::settings::round::Errand;

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    /// For this, which the forge is to do.
    Wait(String),
    /// The branch has just been changed, so it is looked at again at once.
    Again,
    Work(Errand),
    Ready,
    /// With the reason.
    NeedsPerson(String),
    Merged,
    Closed,
}
