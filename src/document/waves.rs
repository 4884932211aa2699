//! Which tasks may be worked on at the same time.

use std::path::Path;

use super::queue::Queue;
use super::task::{Task, read_check, read_note};

/// How far down the ready tasks a partner is looked for.
const LOOKAHEAD: usize = 200;

/// What decides whether a task can run beside another.
struct Footprint<'a> {
    task: &'a Task,
    /// Its heading, or one above it, has `#parallel`.
    is_in_parallel_section: bool,
    /// The plan uses spec-kit's `[P]`, and this task has none.
    runs_alone: bool,
    files: Vec<&'a Path>,
}

impl Footprint<'_> {
    fn section(&self) -> Option<usize> {
        self.task.summarises.or(self.task.heading)
    }

    fn goes_with(&self, other: &Footprint) -> bool {
        let later = if self.task.line > other.task.line { self } else { other };
        let is_shared = |own: &&Path| other.files.iter().any(|file| own.ends_with(file) || file.ends_with(own));
        (self.section() == other.section() || later.is_in_parallel_section)
            && !self.runs_alone
            && !other.runs_alone
            && !self.files.iter().any(is_shared)
    }
}

/// At most `most` ready tasks that can start beside those `under_way`, the most urgent first. None overtakes a more
/// urgent one that it could not run beside.
pub fn startable<'a>(queue: &'a Queue, under_way: &[&str], most: usize) -> Vec<&'a Task> {
    if most == 1 && under_way.is_empty() {
        return Vec::from_iter(queue.next());
    }
    let plan = &queue.plan;
    let is_marked = |task: &Task| plan.text[task.layout.head.clone()].contains("[P]");
    let has_marks = plan.tasks.iter().any(is_marked);
    let footprint = |task: &'a Task| Footprint {
        task,
        is_in_parallel_section: task.heading.is_some_and(|index| plan.outline.headings[index].is_parallel),
        runs_alone: has_marks && !is_marked(task) && !plan.wholes(task).any(is_marked),
        files: named_files(if task.step_of.is_some() {
            &plan.text[plan.work(task).range()]
        } else {
            plan.own_text(task)
        }),
    };
    // Work that is in no plan, such as mending the final checks, may touch anything.
    let Some(mut ahead) = under_way.iter().map(|id| plan.get(id).map(footprint)).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let mut chosen = Vec::new();
    for task in queue.ready().into_iter().filter(|task| !under_way.contains(&&*task.id)).take(most + LOOKAHEAD) {
        if chosen.len() == most {
            break;
        }
        let own = footprint(task);
        chosen.extend(ahead.iter().all(|other| own.goes_with(other)).then_some(task));
        ahead.push(own);
    }
    chosen
}

/// Words like `src/app.py` or `README.md`. A check is left out, since many tasks run the same script.
pub fn named_files(text: &str) -> Vec<&Path> {
    const WITHOUT_EXTENSION: [&str; 4] = ["Makefile", "Dockerfile", "Gemfile", "Justfile"];
    const NO_FILES: [&str; 7] = ["e.g", "i.e", "Node.js", "Next.js", "Vue.js", "Express.js", "ASP.NET"];
    let is_file = |word: &&str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        let has_extension = name.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
        (has_extension || WITHOUT_EXTENSION.contains(&name)) && !NO_FILES.contains(word) && !word.starts_with("//")
    };
    let lines = text.lines().filter(|line| read_check(line.trim()).is_none() && read_note(line.trim()).is_none());
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"/._-@+".contains(c)));
    words.map(|word| word.trim_end_matches('.').trim_start_matches("./")).filter(is_file).map(Path::new).collect()
}
