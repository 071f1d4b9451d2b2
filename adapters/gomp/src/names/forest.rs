//! The variables that may explain a directive's items, each with the objects that it leads to.

use std::cell::OnceCell;

use super::declarations::Declaration;
use super::kernel::{Arguments, KernelVariable};
use super::objects::{Extent, Object, reach};
use super::stack::{Stack, View};
use super::types::{Form, Type};
use super::wanted::listed_pointers;
use crate::abi::RawItem;

/// A variable from which a search starts.
#[derive(Clone, Copy)]
pub(super) struct Root {
    pub(super) declaration: Declaration,
    pub(super) owner: Owner,
    /// Whether the directive could name it.
    pub(super) is_in_scope: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// It is the kernel's variable at this position.
    Kernel(usize),
    /// It is in the frame that is this many calls from the directive, at this return address.
    Frame(usize, u64),
    Module,
}

/// A variable, and the objects that it leads to now.
pub(super) struct Tree {
    pub(super) root: Root,
    /// For a kernel's variable, the position of its item.
    pub(super) item: Option<usize>,
    pub(super) objects: Vec<Object>,
}

#[derive(Clone, Copy)]
pub(super) enum Group {
    /// The variables of the directive's function and of its kernel.
    Local,
    OwnUnit,
    Callers,
    OtherUnits,
}

/// The trees for one run of a directive.
pub(super) struct Forest<'a> {
    stack: &'a Stack<'a>,
    caller: u64,
    kernel: &'a [KernelVariable],
    arguments: Arguments,
    listed: Vec<u64>,
    /// The trees of each [`Group`], once an item has needed them.
    groups: [OnceCell<Vec<Tree>>; 4],
}

impl<'a> Forest<'a> {
    pub(super) fn new(
        stack: &'a Stack<'a>,
        caller: u64,
        kernel: &'a [KernelVariable],
        items: &[RawItem],
    ) -> Self {
        let arguments = Arguments::new(items.iter().map(|it| it.address), stack.memory);
        let listed = listed_pointers(items);
        Self { stack, caller, kernel, arguments, listed, groups: Default::default() }
    }

    pub(super) fn trees(&self, group: Group) -> &[Tree] {
        let grow = || self.roots(group).into_iter().filter_map(|it| self.tree(it, None)).collect();
        self.groups[group as usize].get_or_init(grow)
    }

    /// The tree of `root`, or only the branch that has this `route`.
    pub(super) fn tree(&self, root: Root, route: Option<&[usize]>) -> Option<Tree> {
        let view = self.view(root.owner);
        let (address, item) = match root.owner {
            Owner::Kernel(at) => {
                let (address, item) = self.kernel[at].find(self.arguments, self.stack.memory)?;
                (address, Some(item))
            }
            Owner::Frame(depth, call) if self.stack.frames.get(depth)?.0.return_address != call => {
                return None;
            }
            _ => (view.find(&root.declaration)?, None),
        };
        let of = self.stack.module.types.get(root.declaration.of);
        let objects = reach(view, Extent::of_value(view, address, of), &self.listed, route);
        Some(Tree { root, item, objects })
    }

    pub(super) fn view(&self, owner: Owner) -> View<'a> {
        match owner {
            Owner::Kernel(_) => self.stack.view_of_kernel(),
            Owner::Frame(depth, _) => self.stack.view(depth),
            Owner::Module => self.stack.view(0),
        }
    }

    /// Whether the directive's kernel has a variable with this name.
    pub(super) fn is_used_by_kernel(&self, name: &str) -> bool {
        self.kernel.iter().any(|it| it.declaration.name == name)
    }

    /// The element type of each local pointer or array that the optimiser has lost.
    pub(super) fn lost(&self) -> impl Iterator<Item = Type> {
        let types = &self.stack.module.types;
        let is_lost = |variable: &&Declaration| {
            self.trees(Group::Local).iter().all(|it| it.root.declaration.name != variable.name)
        };
        self.visible().iter().filter(is_lost).filter_map(|it| match &types.get(it.of).layout.form {
            Form::Pointer(Some(of)) | Form::Reference(of) => Some(types.get(*of)),
            Form::Array(array) => Some(array.element),
            _ => None,
        })
    }

    fn visible(&self) -> &[Declaration] {
        self.stack.frames.first().map_or(&[], |(_, scope)| &scope.visible)
    }

    fn roots(&self, group: Group) -> Vec<Root> {
        let root = |owner, is_in_scope, &declaration: &_| Root { declaration, owner, is_in_scope };
        let globals = |of_own_unit, is_in_scope| {
            let is_unhidden = |global: &&Declaration| {
                self.visible().iter().all(|it| it.name != global.name || it.is_same(global))
            };
            let all = self.stack.module.globals(self.caller.wrapping_sub(1), of_own_unit);
            all.filter(is_unhidden).map(|it| root(Owner::Module, is_in_scope, it)).collect()
        };
        match group {
            Group::Local => {
                let own =
                    self.visible().iter().map(|it| root(Owner::Frame(0, self.caller), true, it));
                let kernels = self.kernel.iter().enumerate();
                own.chain(kernels.map(|(at, it)| root(Owner::Kernel(at), true, &it.declaration)))
                    .collect()
            }
            Group::OwnUnit => globals(true, true),
            // Unless a local may stand for it, the directive must have named the variable itself.
            Group::OtherUnits => globals(false, self.lost().next().is_none()),
            Group::Callers => {
                let is_shared = |it| self.visible().iter().any(|own| own.is_same(it));
                let mut roots = Vec::new();
                for (depth, (frame, scope)) in self.stack.frames.iter().enumerate() {
                    let owner = Owner::Frame(depth, frame.return_address);
                    let variables = scope.visible.iter().filter(|_| depth > 0).chain(&scope.outer);
                    roots.extend(variables.map(|it| root(owner, is_shared(it), it)));
                }
                roots
            }
        }
    }
}
