//! Saying which ranks a sentence is about, and which ranks are missing.

use std::collections::{BTreeSet, HashMap};

use offsim_domain::Rank;

/// The most ranks that one sentence names.
const MAX_NAMED: usize = 8;

/// Lists each of the parts' sentences once. Unless all parts have it, it starts with their ranks.
pub(super) fn attribute<'a>(
    parts: impl ExactSizeIterator<Item = (Option<Rank>, &'a [String])>,
) -> Vec<String> {
    let part_count = parts.len();
    let mut seen = HashMap::<&String, (usize, Vec<u32>)>::new();
    for (rank, sentences) in parts {
        for sentence in sentences {
            let position = seen.len();
            let (_, ranks) = seen.entry(sentence).or_insert((position, Vec::new()));
            ranks.extend(rank.map(|rank| rank.index));
        }
    }
    let mut all: Vec<_> = seen.into_iter().collect();
    all.sort_by_key(|(_, (position, _))| *position);
    let attributed = all.into_iter().map(|(sentence, (_, ranks))| {
        match list(ranks.iter().copied()).filter(|_| ranks.len() < part_count) {
            Some(ranks) => format!("{ranks}: {sentence}"),
            None => sentence.clone(),
        }
    });
    attributed.collect()
}

/// Returns a sentence for each job in which some ranks have no file.
///
/// Jobs are told apart by their sizes, so a file that a larger run has left behind does not pass
/// for one of this run's.
pub(super) fn missing(ranks: impl Iterator<Item = Rank>) -> Vec<String> {
    let present: BTreeSet<_> = ranks.filter_map(|rank| Some((rank.size?, rank.index))).collect();
    let sizes: BTreeSet<_> = present.iter().map(|&(size, _)| size).collect();
    let sentence = |size| {
        let missing = list((0..size).filter(|&rank| !present.contains(&(size, rank))))?;
        Some(format!("there is no file for {missing} of {size}, so this is incomplete"))
    };
    sizes.into_iter().filter_map(sentence).collect()
}

/// Words such as "ranks 0, 2", unless there are no ranks.
fn list(mut ranks: impl Iterator<Item = u32>) -> Option<String> {
    let named: Vec<_> = ranks.by_ref().take(MAX_NAMED).map(|rank| rank.to_string()).collect();
    let noun = if named.len() == 1 { "rank" } else { "ranks" };
    let more = if ranks.next().is_some() { " and more" } else { "" };
    (!named.is_empty()).then(|| format!("{noun} {}{more}", named.join(", ")))
}
