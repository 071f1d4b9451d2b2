//! One directive in the program's code, and what its earlier runs have shown.

use offsim_domain::source::{Language, Location, Variable};

use super::forest::Forest;
use super::kernel::KernelVariable;
use super::memory::Memory;
use super::module::Module;
use super::pairing::pair;
use super::search::Trail;
use super::stack::Stack;
use super::wanted::{self, Wanted};
use crate::abi::RawItem;

/// How many trails are kept for an item. It needs several if only its callers can name it.
const MAX_TRAILS: usize = 8;
/// After this many searches in vain for an item, each waits twice as long as the last.
const EAGER_SEARCHES: u64 = 4;

pub(super) struct Site {
    pub(super) location: Option<Location>,
    pub(super) language: Language,
    caller: u64,
    is_launch: bool,
    /// It is false if the code has no debug information, so that nothing can be found.
    is_described: bool,
    kernel: Vec<KernelVariable>,
    items: Vec<History>,
}

#[derive(Clone, Default)]
struct History {
    /// The latest comes first.
    trails: Vec<Trail>,
    /// How often no trail has led to the item, apart from the times that have added one.
    misses: u64,
}

impl Site {
    pub(super) fn new(module: &Module, caller: u64, kernel: Option<u64>) -> Self {
        let scope = module.scope(caller);
        let line = module.binary.line_at(module.in_file(caller).wrapping_sub(1));
        Self {
            location: line.map(|it| Location { function: scope.function.map(Into::into), ..it }),
            language: scope.language.unwrap_or(module.binary.language),
            caller,
            is_launch: kernel.is_some(),
            is_described: scope.language.is_some(),
            kernel: kernel.map(|it| module.variables_of_kernel(it)).unwrap_or_default(),
            items: Vec::new(),
        }
    }

    /// The variable of each item. The directive's call must be under way on this thread.
    pub(super) fn variables(
        &mut self,
        module: &Module,
        items: &[RawItem],
    ) -> Vec<Option<Variable>> {
        if !self.is_described || items.is_empty() {
            return vec![None; items.len()];
        }
        let is_first_run = self.items.is_empty();
        let variables = self.search(module, items);
        if is_first_run && pair(&mut self.kernel, &module.types, items, &variables) {
            self.items.clear();
            return self.search(module, items);
        }
        variables
    }

    fn search(&mut self, module: &Module, items: &[RawItem]) -> Vec<Option<Variable>> {
        let memory = Memory::default();
        let stack = Stack::from(self.caller, module, &memory);
        let forest = Forest::new(&stack, self.caller, &self.kernel, items);
        self.items.resize(items.len(), History::default());
        let histories = self.items.iter_mut().enumerate();
        histories
            .map(|(at, it)| it.name(&forest, &wanted::of(items, at, self.is_launch, &memory)))
            .collect()
    }
}

impl History {
    fn name(&mut self, forest: &Forest<'_>, wanted: &[Wanted]) -> Option<Variable> {
        let follow = |wanted| self.trails.iter().find_map(|trail| forest.follow(trail, wanted));
        let known = wanted.iter().find_map(follow);
        if known.is_some() || wanted.is_empty() {
            return known;
        }
        self.misses += 1;
        (self.misses < EAGER_SEARCHES || self.misses.is_power_of_two()).then_some(())?;
        let (variable, trail) = wanted.iter().find_map(|it| forest.search(it))?;
        self.misses -= u64::from(self.trails.len() < MAX_TRAILS);
        self.trails.truncate(MAX_TRAILS - 1);
        self.trails.insert(0, trail);
        Some(variable)
    }
}
