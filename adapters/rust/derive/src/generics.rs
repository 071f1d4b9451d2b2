//! A struct's generic parameters, and what becomes of them on the device.

use quote::format_ident;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{DeriveInput, Fields, Ident, Lifetime, Type, parse_quote};

/// The lifetime of a kernel's parameters.
pub(crate) fn device_lifetime() -> Lifetime {
    parse_quote!('__device)
}

/// The name of the argument that a replaced `parameter` is converted to.
pub(crate) fn argument_of(parameter: &Ident) -> Ident {
    format_ident!("__Argument{}", parameter)
}

/// The type's name, if it is a single word.
pub(crate) fn bare_name(ty: &Type) -> Option<&Ident> {
    match ty {
        Type::Path(path) if path.qself.is_none() => path.path.get_ident(),
        Type::Group(group) => bare_name(&group.elem),
        _ => None,
    }
}

/// The type parameters that may stand for any argument, and that are replaced on the device by what
/// the kernel gets for it. They have no bounds, and occur only as the whole type of a field.
pub(crate) fn replaced(item: &DeriveInput, fields: &Fields) -> Vec<Ident> {
    let mut elsewhere = Names::default();
    if let Some(clause) = &item.generics.where_clause {
        elsewhere.visit_where_clause(clause);
    }
    for bound in item.generics.type_params().flat_map(|parameter| &parameter.bounds) {
        elsewhere.visit_type_param_bound(bound);
    }
    for field in fields.iter().filter(|field| bare_name(&field.ty).is_none()) {
        elsewhere.visit_type(&field.ty);
    }
    let unbounded = item.generics.type_params().filter(|parameter| parameter.bounds.is_empty());
    unbounded.map(|it| it.ident.clone()).filter(|name| !elsewhere.0.contains(name)).collect()
}

/// `ty` as the kernel sees it.
pub(crate) fn on_device(ty: &Type, replaced: &[Ident]) -> Type {
    let mut ty = ty.clone();
    OnDevice { replaced }.visit_type_mut(&mut ty);
    ty
}

#[derive(Default)]
struct Names(Vec<Ident>);

impl Visit<'_> for Names {
    fn visit_ident(&mut self, name: &Ident) {
        self.0.push(name.clone());
    }
}

struct OnDevice<'a> {
    replaced: &'a [Ident],
}

impl VisitMut for OnDevice<'_> {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = device_lifetime();
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        match bare_name(ty).filter(|name| self.replaced.contains(name)) {
            Some(name) => {
                let (argument, device) = (argument_of(name), device_lifetime());
                *ty = parse_quote!(<#argument as ::offsim::Argument>::Parameter<#device>);
            }
            None => syn::visit_mut::visit_type_mut(self, ty),
        }
    }
}
