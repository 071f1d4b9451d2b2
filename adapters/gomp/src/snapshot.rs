//! Keeping a deferred directive's private values.
//!
//! GCC passes them by address, and often in temporaries that are gone by the time the directive runs.

use offsim_domain::openmp::MapItem;
use offsim_domain::{Address, HostAddr, HostMemory, Span};

/// The greatest alignment that a copy keeps, which is that of any vector register.
const ALIGNMENT: usize = 64;

/// The copies, which the items point at for as long as this lives.
#[derive(Debug, Default)]
pub(crate) struct Snapshot(Vec<Vec<u8>>);

impl Snapshot {
    /// Copies each private value and each descriptor of `items`, and points the item at the copy.
    pub(crate) fn take(items: &mut [MapItem], memory: &impl HostMemory) -> Self {
        let mut snapshot = Self::default();
        for item in items {
            match item {
                MapItem::Value(span) => *span = snapshot.keep(*span, memory),
                MapItem::Private { base, span, .. } => {
                    *span = snapshot.keep(*span, memory);
                    *base = span.start();
                }
                MapItem::Descriptor { span, source } => {
                    *source = snapshot.keep(*span, memory).start();
                }
                _ => {}
            }
        }
        snapshot
    }

    fn keep(&mut self, span: Span<HostAddr>, memory: &impl HostMemory) -> Span<HostAddr> {
        let len = span.len().as_usize();
        let block = self.0.push_mut(vec![0; len + ALIGNMENT]);
        let lead = (span.start().get() as usize).wrapping_sub(block.as_ptr().addr()) % ALIGNMENT;
        let copy = &mut block[lead..lead + len];
        memory.read(span.start(), copy);
        Span::of(&*copy)
    }
}
