//! Choosing the variable that an item came from.

use offsim_domain::source::{self, Shape, Variable};
use offsim_linux::modules::with_module_at;

use super::declarations::Declaration;
use super::expression::Writer;
use super::fit::Fit;
use super::forest::{Forest, Group, Owner, Root, Tree};
use super::objects::{Object, route_to};
use super::wanted::Wanted;

/// The way to an item's object, which most likely holds when its directive runs again.
#[derive(Clone)]
pub(super) struct Trail {
    root: Root,
    route: Vec<usize>,
    was_guess: bool,
}

#[derive(Clone, Copy)]
struct Match<'a> {
    tree: &'a Tree,
    position: usize,
    fit: Fit,
}

/// What speaks against a match, the weightiest first. Several names may lead to one address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "they are only compared")]
struct Doubts {
    guess: Option<Fit>,
    /// The kernel does not have this name for the item.
    is_not_kernels: bool,
    is_out_of_scope: bool,
    is_unlisted: bool,
    is_unused_by_kernel: bool,
    is_shapeless: bool,
    fit: Fit,
    /// The host's own description of a variable has more of its bounds.
    is_through_kernel: bool,
    hops: usize,
}

impl Forest<'_> {
    /// The name for `wanted`, if `trail` still leads there.
    pub(super) fn follow(&self, trail: &Trail, wanted: &Wanted) -> Option<Variable> {
        let tree = self.tree(trail.root, Some(&trail.route))?;
        let is_at_end = |it: &Match<'_>| it.route() == trail.route;
        let best = matches(&tree, wanted).filter(is_at_end).min_by_key(|it| it.fit)?;
        (trail.was_guess || !best.fit.is_guess()).then(|| self.variable(best, wanted))
    }

    /// The name for `wanted`, among all the variables that can be found.
    pub(super) fn search(&self, wanted: &Wanted) -> Option<(Variable, Trail)> {
        let firm = |group| self.best(group, wanted).filter(|it| !it.fit.is_guess());
        let found = firm(Group::Local).or_else(|| firm(Group::OwnUnit)).or_else(|| {
            let elsewhere = firm(Group::Callers).or_else(|| firm(Group::OtherUnits));
            let in_scope = elsewhere.filter(|it| it.tree.root.is_in_scope);
            in_scope.or_else(|| self.guess(wanted, elsewhere)).or(elsewhere)
        })?;
        let was_guess = Fit::of(found.object(), wanted).is_some_and(Fit::is_guess);
        Some((
            self.variable(found, wanted),
            Trail { root: found.tree.root, route: found.route(), was_guess },
        ))
    }

    /// The nearest pointer before the item, if it can be trusted to be the item's own. `elsewhere` has
    /// the item for certain, but is out of scope.
    fn guess(&self, wanted: &Wanted, elsewhere: Option<Match<'_>>) -> Option<Match<'_>> {
        let groups = [Group::Local, Group::OwnUnit, Group::OtherUnits].into_iter();
        let guesses = groups.filter_map(|it| self.best(it, wanted)).filter(|it| it.fit.is_guess());
        let guess = guesses.min_by_key(|it| it.fit)?;
        let extent = &guess.object().extent;
        let around = elsewhere.map(|it| &it.object().extent).filter(|it| it.size.is_some());
        let is_outside = around.is_some_and(|around| extent.start < around.start);
        let has_rival = self.lost().any(|lost| {
            lost.links().next().is_some() || extent.element.is_none_or(|it| it.is_like(lost))
        });
        // No section runs from a file's own data into other memory.
        let [from, to] =
            [extent.start, wanted.address].map(|it| with_module_at(it, |it| it.base()));
        (!is_outside && !has_rival && from == to).then_some(guess)
    }

    fn best(&self, group: Group, wanted: &Wanted) -> Option<Match<'_>> {
        let trees = self.trees(group);
        let is_items = |tree: &&Tree| tree.item.is_some_and(|it| wanted.items.contains(&it));
        let kernels_name = trees.iter().find(is_items).map(|tree| tree.root.declaration.name);
        let ranked = trees.iter().flat_map(|tree| matches(tree, wanted)).map(|mut found| {
            let (root, object) = (&found.tree.root, found.object());
            let is_kernels = Some(root.declaration.name) == kernels_name && !object.is_doubtful;
            if is_kernels {
                found.fit = found.fit.min(Fit::Inside);
            }
            let is_shapeless = object.extent.shape == Shape::Unknown;
            let doubts = Doubts {
                guess: Some(found.fit).filter(|it| it.is_guess()),
                is_not_kernels: !is_kernels,
                is_out_of_scope: !root.is_in_scope,
                is_unlisted: found.fit != Fit::Listed || is_shapeless,
                is_unused_by_kernel: !self.is_used_by_kernel(root.declaration.name),
                is_shapeless,
                fit: found.fit,
                is_through_kernel: matches!(root.owner, Owner::Kernel(_)),
                hops: found.route().len(),
            };
            (doubts, found)
        });
        Some(ranked.min_by(|(a, _), (b, _)| a.cmp(b))?.1)
    }

    fn variable(&self, found: Match<'_>, wanted: &Wanted) -> Variable {
        let Root { declaration, owner, is_in_scope } = found.tree.root;
        let Declaration { name: variable, line, language, .. } = declaration;
        let writer =
            Writer { view: self.view(owner), variable, language, objects: &found.tree.objects };
        let extent = &found.object().extent;
        let object = source::Object {
            name: writer.name(found.position),
            start: extent.start,
            language,
            type_offset: extent.element.map(|it| it.offset),
            shape: extent.shape.clone(),
            is_in_scope,
            is_kernels_only: matches!(owner, Owner::Kernel(_)),
        };
        let expression = writer.expression(found.position, wanted.address, wanted.len);
        Variable { line, ..Variable::found(expression, object) }
    }
}

impl<'a> Match<'a> {
    fn object(self) -> &'a Object {
        &self.tree.objects[self.position]
    }

    fn route(self) -> Vec<usize> {
        route_to(&self.tree.objects, self.position)
    }
}

fn matches<'a>(tree: &'a Tree, wanted: &Wanted) -> impl Iterator<Item = Match<'a>> {
    // What a directive passes by value is a whole variable, so only its own target can be meant.
    let is_pointer = tree.objects[0].extent.is_link();
    let count = if wanted.may_be_number { 1 + usize::from(is_pointer) } else { usize::MAX };
    let objects = tree.objects.iter().enumerate().take(count);
    objects
        .filter_map(move |(position, it)| Some(Match { tree, position, fit: Fit::of(it, wanted)? }))
}
