//! Making one finding of all the leaks of one directive.

use super::finding::Finding;

/// The most variables that a message names.
const MAX_NAMED: usize = 5;

/// Joins the leaks that have one place, and whose helps differ only in their items. The first keeps its place.
pub(super) fn join(findings: &mut Vec<Finding>) {
    let mut groups = Vec::<Vec<Finding>>::new();
    for finding in findings.drain(..) {
        let is_alike = |group: &&mut Vec<Finding>| {
            (&group[0].location, around_item(&group[0]))
                == (&finding.location, around_item(&finding))
        };
        match around_item(&finding).and_then(|_| groups.iter_mut().find(is_alike)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    findings.extend(groups.into_iter().filter_map(joined));
}

/// The words of a leak's help before its item, and after it. A help that has no item is all before it.
fn around_item(finding: &Finding) -> Option<(&str, &str)> {
    let is_leak = finding.kind == offsim_domain::check::Kind::Leak && finding.location.is_some();
    let (item, help) = (finding.item.as_deref().filter(|_| is_leak)?, &finding.help);
    let start = help.rfind(&format!("{item})"));
    Some(start.map_or((help, ""), |start| (&help[..start], &help[start + item.len()..])))
}

fn joined(mut group: Vec<Finding>) -> Option<Finding> {
    // The compilers map the items of a clause in different orders.
    group.sort_by(|one, other| one.variable.cmp(&other.variable));
    let variables: Vec<_> = group.iter().filter_map(|it| it.variable.clone()).collect();
    let items: Vec<_> = group.iter().filter_map(|it| it.item.clone()).collect();
    let mut group = group.into_iter();
    let mut first = group.next()?;
    if variables.len() < 2 {
        return Some(first);
    }
    if let Some((before, after)) = around_item(&first).filter(|(_, after)| !after.is_empty()) {
        let after = after.replace(" its ", " their ");
        first.help = format!("{before}{}{after}", items.join(", "));
    }
    for other in group {
        first.add_caller_of(&other);
        first.processes.extend(other.processes);
    }
    first.processes.sort();
    first.processes.dedup();
    first.message =
        format!("{} are still mapped at exit", crate::words::names(&variables, MAX_NAMED));
    // It would be that of only one of them.
    first.history.clear();
    Some(Finding { variables, ..first })
}
