//! The modules of one crate, and the file that defines what a path names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::{Attribute, Expr, ForeignItem, Item, ItemMod, Lit, Visibility};

use crate::paths::{Import, Mentions, Segments, imports, is_test_only};

/// An index into [`Crate::modules`].
type ModuleId = usize;

const ROOT: ModuleId = 0;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: Option<ModuleId>,
    /// What the module itself defines under each name. A function and a module may share a name.
    definitions: BTreeMap<String, Vec<Target>>,
    /// Its `use` declarations, re-exports included.
    imports: Vec<Import>,
    /// The words in its top-level macro calls. Items that those macros define are among them.
    macro_words: BTreeSet<String>,
    /// The `macro_rules!` that it defines, which its descendants can call without an import.
    macros: BTreeSet<String>,
    /// The paths that its code and its private `use` declarations mention.
    mentioned_paths: BTreeSet<Segments>,
    called_macros: BTreeSet<String>,
}

/// What a name stands for.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    /// Any other item, with the module that defines it.
    ItemIn(ModuleId),
}

/// One file's use of an item that another file defines.
pub(crate) struct Reference<'a> {
    pub(crate) from: &'a Path,
    pub(crate) to: &'a Path,
    pub(crate) name: &'a str,
}

pub(crate) struct Crate {
    modules: Vec<Module>,
}

impl Crate {
    /// Parses the crate whose root file is `root`, without its `#[cfg(test)]` items.
    pub(crate) fn parse(root: &Path) -> Self {
        let mut this = Self { modules: vec![Module { file: root.into(), ..Module::default() }] };
        this.add_items(ROOT, root.parent().unwrap(), &items_of(root));
        this
    }

    /// Adds `items` to the module `id`, whose children have their files in `folder`.
    fn add_items(&mut self, id: ModuleId, folder: &Path, items: &[Item]) {
        for item in items {
            let (attributes, name) = attributes_and_name(item);
            if is_test_only(attributes) {
                continue;
            }
            if let Item::Mod(child) = item {
                self.add_child(id, folder, child);
                continue;
            }
            let module = &mut self.modules[id];
            let mentions = Mentions::of(item);
            match item {
                Item::Use(re_export) if !matches!(re_export.vis, Visibility::Inherited) => {
                    module.imports.extend(imports(&[], &re_export.tree));
                    continue;
                }
                Item::Macro(call) if name.is_none() => {
                    module.macro_words.extend(mentions.paths.iter().flatten().cloned());
                }
                Item::Macro(_) => module.macros.extend(name.map(ToString::to_string)),
                Item::ForeignMod(block) => {
                    for name in block.items.iter().filter_map(foreign_name) {
                        let targets = module.definitions.entry(name.to_string()).or_default();
                        targets.push(Target::ItemIn(id));
                    }
                }
                _ => {}
            }
            module.mentioned_paths.extend(mentions.imports.iter().map(|it| it.path.clone()));
            module.mentioned_paths.extend(mentions.paths);
            module.called_macros.extend(mentions.macros);
            module.imports.extend(mentions.imports);
            if let Some(name) = name {
                self.define(id, name, Target::ItemIn(id));
                if attributes.iter().any(|it| it.path().is_ident("macro_export")) {
                    self.define(ROOT, name, Target::ItemIn(id));
                }
            }
        }
    }

    fn add_child(&mut self, parent: ModuleId, folder: &Path, child: &ItemMod) {
        let (id, parent_file) = (self.modules.len(), self.modules[parent].file.clone());
        let own_folder = folder.join(child.ident.to_string());
        let (file, own_folder, items) = if let Some((_, items)) = &child.content {
            (parent_file, own_folder, items.clone())
        } else if let Some(path) = path_attribute(&child.attrs) {
            let file = parent_file.with_file_name(path).canonicalize().unwrap();
            (file.clone(), file.parent().unwrap().into(), items_of(&file))
        } else {
            let flat = own_folder.with_extension("rs");
            let file = if flat.exists() { flat } else { own_folder.join("mod.rs") };
            (file.clone(), own_folder, items_of(&file))
        };
        self.modules.push(Module { file, parent: Some(parent), ..Module::default() });
        self.define(parent, &child.ident, Target::Module(id));
        self.add_items(id, &own_folder, &items);
    }

    fn define(&mut self, id: ModuleId, name: &syn::Ident, target: Target) {
        self.modules[id].definitions.entry(name.to_string()).or_default().push(target);
    }

    /// Lists each use that one file makes of another. To name a module is not yet to use it.
    pub(crate) fn references(&self) -> Vec<Reference<'_>> {
        let mut references = Vec::new();
        for (id, module) in self.modules.iter().enumerate() {
            let by_path = module.mentioned_paths.iter().flat_map(|path| {
                self.resolve(id, path, &mut Vec::new()).into_iter().filter_map(|it| match it {
                    Target::ItemIn(owner) => Some((owner, path.last()?)),
                    Target::Module(_) => None,
                })
            });
            let by_scope = module.called_macros.iter().filter_map(|name| {
                let mut ancestors = std::iter::successors(Some(id), |&it| self.modules[it].parent);
                Some((ancestors.find(|&it| self.modules[it].macros.contains(name))?, name))
            });
            for (owner, name) in by_path.chain(by_scope) {
                let (from, to) = (&module.file, &self.modules[owner].file);
                if from != to {
                    references.push(Reference { from, to, name });
                }
            }
        }
        references
    }

    /// Finds what `path` names in the module `id`. It finds nothing for another crate's item.
    ///
    /// `pending` holds the look-ups in progress, since `use name::name` leads back to itself.
    fn resolve(
        &self,
        mut id: ModuleId,
        path: &[String],
        pending: &mut Vec<(ModuleId, String)>,
    ) -> Vec<Target> {
        let mut targets = Vec::new();
        for (index, segment) in path.iter().enumerate() {
            targets = match segment.as_str() {
                "crate" => vec![Target::Module(ROOT)],
                "self" => vec![Target::Module(id)],
                "super" => Vec::from_iter(self.modules[id].parent.map(Target::Module)),
                name => self.look_up(id, name, index > 0, pending),
            };
            // What follows a type is one of its variants or associated items.
            let Some(next) = first_module(&targets) else { break };
            id = next;
        }
        targets
    }

    /// Only a qualified name is taken for the product of a macro, since a bare one such as `u8` may
    /// come from the prelude.
    fn look_up(
        &self,
        id: ModuleId,
        name: &str,
        is_qualified: bool,
        pending: &mut Vec<(ModuleId, String)>,
    ) -> Vec<Target> {
        let (module, key) = (&self.modules[id], (id, name.to_owned()));
        let mut targets = module.definitions.get(name).cloned().unwrap_or_default();
        if pending.contains(&key) {
            return targets;
        }
        pending.push(key);
        let mut is_named = !targets.is_empty();
        for import in module.imports.iter().filter(|it| it.name.as_deref() == Some(name)) {
            is_named = true;
            targets.extend(self.resolve(id, &import.path, pending));
        }
        if !is_named {
            for glob in module.imports.iter().filter(|import| import.name.is_none()) {
                if let Some(source) = first_module(&self.resolve(id, &glob.path, pending)) {
                    targets.extend(self.look_up(source, name, is_qualified, pending));
                }
            }
            if is_qualified && targets.is_empty() && module.macro_words.contains(name) {
                targets.push(Target::ItemIn(id));
            }
        }
        pending.pop();
        targets
    }
}

fn first_module(targets: &[Target]) -> Option<ModuleId> {
    targets.iter().find_map(|target| match *target {
        Target::Module(id) => Some(id),
        Target::ItemIn(_) => None,
    })
}

fn items_of(file: &Path) -> Vec<Item> {
    let fail = |cause: &dyn std::error::Error| -> ! { panic!("{}: {cause}", file.display()) };
    let text = std::fs::read_to_string(file).unwrap_or_else(|cause| fail(&cause));
    let parsed = syn::parse_file(&text).unwrap_or_else(|cause| fail(&cause));
    if is_test_only(&parsed.attrs) { Vec::new() } else { parsed.items }
}

/// The file that a `#[path = "…"]` attribute names.
fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn attributes_and_name(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(it) => (&it.attrs, Some(&it.ident)),
        Item::Enum(it) => (&it.attrs, Some(&it.ident)),
        Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
        Item::Impl(it) => (&it.attrs, None),
        Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
        Item::Mod(it) => (&it.attrs, Some(&it.ident)),
        Item::Static(it) => (&it.attrs, Some(&it.ident)),
        Item::Struct(it) => (&it.attrs, Some(&it.ident)),
        Item::Trait(it) => (&it.attrs, Some(&it.ident)),
        Item::Type(it) => (&it.attrs, Some(&it.ident)),
        Item::Union(it) => (&it.attrs, Some(&it.ident)),
        Item::Use(it) => (&it.attrs, None),
        _ => (&[], None),
    }
}

fn foreign_name(item: &ForeignItem) -> Option<&syn::Ident> {
    match item {
        ForeignItem::Fn(it) => Some(&it.sig.ident),
        ForeignItem::Static(it) => Some(&it.ident),
        _ => None,
    }
}
