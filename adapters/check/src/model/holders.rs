//! Which directives hold a mapping's references.
//!
//! OpenMP only counts references. To say which `target enter data` has no matching exit, the checker
//! pairs each exit with the entry that it most likely belongs to.

use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::source::Directive;

/// The directives whose references to one mapping are left, in the order in which they first came.
#[derive(Debug, Default)]
pub(crate) struct Holders(Vec<Holder>);

/// A directive that has entered a mapping more often than it was matched by an exit.
#[derive(Clone, Debug)]
pub(crate) struct Holder {
    pub(crate) operation: Arc<Operation>,
    /// The first of the operation's items to need the mapping.
    pub(crate) item: usize,
    count: u32,
}

impl Holders {
    /// Takes in an entry, after which the mapping has this many `references`.
    pub(crate) fn enter(&mut self, operation: &Arc<Operation>, item: usize, references: u32) {
        if self.total() >= references {
            return;
        }
        match self.0.iter_mut().find(|it| it.operation.directive == operation.directive) {
            Some(holder) => holder.count += 1,
            None => self.0.push(Holder { operation: Arc::clone(operation), item, count: 1 }),
        }
    }

    /// Takes in an exit, after which the mapping has this many `references`.
    pub(crate) fn exit(&mut self, exit: &Directive, references: u32) {
        if references == 0 {
            return self.0.clear();
        }
        // The two ends of `target data` have one place. Other pairs are often in one function.
        let likeness = |holder: &Holder| {
            let entry = &holder.operation.directive;
            (entry.location == exit.location, entry.function() == exit.function())
        };
        while self.total() > references
            && let Some(at) = (0..self.0.len()).max_by_key(|&at| likeness(&self.0[at]))
        {
            self.0[at].count -= 1;
            self.0.retain(|holder| holder.count > 0);
        }
    }

    /// Whether `exit` is the end of a data region that holds a reference.
    pub(crate) fn has_entered(&self, exit: &Directive) -> bool {
        self.0.iter().any(|holder| holder.operation.directive.location == exit.location)
    }

    /// The latest holder other than `creator`, the directive that made the mapping.
    pub(crate) fn latest_besides(&self, creator: &Directive) -> Option<&Holder> {
        self.0.iter().rfind(|holder| holder.operation.directive != *creator)
    }

    /// A holder that evidently lacks an exit: it has outlasted `creator`, or has entered twice.
    pub(crate) fn unmatched(&self, creator: &Directive) -> Option<&Holder> {
        let has_creator = self.0.iter().any(|holder| holder.operation.directive == *creator);
        self.latest_besides(creator).filter(|holder| !has_creator || holder.count > 1)
    }

    fn total(&self) -> u32 {
        self.0.iter().map(|holder| holder.count).sum()
    }
}

#[cfg(test)]
mod tests {
    use offsim_domain::source::{Location, Verb};

    use super::*;

    fn directive(verb: Verb, function: &str, line: u32) -> Directive {
        let location = Location { function: Some(function.into()), ..Location::new("a.c", line) };
        Directive::new(verb, Some(location))
    }

    fn enter(holders: &mut Holders, function: &str, line: u32, references: u32) -> Directive {
        let entry = directive(Verb::Enter, function, line);
        holders.enter(&Arc::new(Operation::new(entry.clone(), Vec::new())), 0, references);
        entry
    }

    #[test]
    fn an_exit_matches_the_entry_in_its_own_function() {
        let mut holders = Holders::default();
        let outer = enter(&mut holders, "main", 1, 1);
        let inner = enter(&mut holders, "step", 9, 2);
        assert!(holders.unmatched(&outer).is_none());
        holders.exit(&directive(Verb::Exit, "main", 3), 1);
        assert_eq!(holders.unmatched(&outer).unwrap().operation.directive, inner);
    }

    #[test]
    fn any_other_exit_matches_the_latest_entry() {
        let mut holders = Holders::default();
        let outer = enter(&mut holders, "start", 1, 1);
        enter(&mut holders, "acquire", 9, 2);
        holders.exit(&directive(Verb::Exit, "release", 20), 1);
        assert!(holders.latest_besides(&outer).is_none());
    }
}
