//! The paths that a piece of Rust code mentions.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree};

/// A path such as `crate::table::Entry`, as its segments.
pub(crate) type Segments = Vec<String>;

/// One leaf of a `use` tree.
pub(crate) struct Import {
    pub(crate) path: Segments,
    /// The name that the leaf brings into scope. A glob has none.
    pub(crate) name: Option<String>,
}

/// Flattens a `use` tree whose root is below `prefix`.
pub(crate) fn imports(prefix: &[String], tree: &UseTree) -> Vec<Import> {
    let extended = |ident: &syn::Ident| {
        let last = (ident != "self" || prefix.is_empty()).then(|| ident.to_string());
        prefix.iter().cloned().chain(last).collect::<Segments>()
    };
    match tree {
        UseTree::Path(step) => imports(&extended(&step.ident), &step.tree),
        UseTree::Group(group) => group.items.iter().flat_map(|it| imports(prefix, it)).collect(),
        UseTree::Glob(_) => vec![Import { path: prefix.into(), name: None }],
        UseTree::Name(leaf) => {
            let path = extended(&leaf.ident);
            vec![Import { name: path.last().cloned(), path }]
        }
        UseTree::Rename(leaf) => {
            vec![Import { path: extended(&leaf.ident), name: Some(leaf.rename.to_string()) }]
        }
    }
}

/// Whether the attributes include `#[cfg(test)]`.
pub(crate) fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
    })
}

/// What one item's code mentions. Attributes, and so documentation, are left out.
#[derive(Default)]
pub(crate) struct Mentions {
    pub(crate) paths: BTreeSet<Segments>,
    /// The `use` declarations inside its blocks.
    pub(crate) imports: Vec<Import>,
    /// The macros that it calls by a bare name.
    pub(crate) macros: BTreeSet<String>,
    /// Local variables, which hide any imported function of the same name.
    variables: BTreeSet<String>,
}

impl Mentions {
    pub(crate) fn of(item: &Item) -> Self {
        let mut mentions = Self::default();
        mentions.visit_item(item);
        mentions
    }

    fn add(&mut self, path: Segments) {
        match &path[..] {
            [] => {}
            [name] if self.variables.contains(name) => {}
            _ => _ = self.paths.insert(path),
        }
    }

    /// A macro's tokens have no known grammar, so each run of the form `a::b` counts as a path.
    fn scan(&mut self, prefix: &[String], tokens: TokenStream) {
        let mut path = Segments::new();
        // The punctuation since the last word or group.
        let mut before = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(punctuation) => {
                    before.push(punctuation.as_char());
                    continue;
                }
                TokenTree::Ident(word) if before == "::" => path.push(word.to_string()),
                TokenTree::Ident(word) => {
                    self.add(std::mem::take(&mut path));
                    // A field, a method and a macro's parameter are no paths, but `$crate` is one.
                    if word == "crate" || !(before == "." || before.ends_with('$')) {
                        path = [prefix, &[word.to_string()]].concat();
                    }
                }
                TokenTree::Group(group) => {
                    let is_use_group = before == "::" && group.delimiter() == Delimiter::Brace;
                    self.scan(if is_use_group { &path } else { &[] }, group.stream());
                    self.add(std::mem::take(&mut path));
                }
                TokenTree::Literal(_) => {}
            }
            before.clear();
        }
        self.add(path);
    }
}

impl Visit<'_> for Mentions {
    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test_only(&method.attrs)) {
            self.variables.clear();
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, declaration: &syn::ItemUse) {
        self.imports.extend(imports(&[], &declaration.tree));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        // In `let name = name()` the call comes before the variable exists.
        if let Some(initial) = &local.init {
            self.visit_local_init(initial);
        }
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.add(vec![name]);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.macros.extend(call.path.get_ident().map(ToString::to_string));
        self.visit_path(&call.path);
        self.scan(&[], call.tokens.clone());
    }
}
