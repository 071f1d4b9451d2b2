//! Random graphs of asynchronous work, whose findings must agree with a search of all pairs of steps.

use std::fmt::Write;

use proptest::prelude::*;

use crate::{Compiler, generate};

const ELEMENTS: usize = 3;
/// The number of variables in `depend` clauses, and of queues.
const NAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Work {
    Kernel { writes: bool },
    Update { to_device: bool },
    Host { writes: bool },
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// For OpenACC, `name` is the queue of deferred work, and `depend` means nothing.
    Work {
        work: Work,
        element: usize,
        is_deferred: bool,
        name: usize,
        depend: Option<bool>,
    },
    WaitForAll,
    WaitFor(usize),
    /// OpenMP's `taskgroup` starts or ends, or else the first of OpenACC's queues waits for the second.
    Other(usize, usize),
}

impl Work {
    /// Whether the work writes the host's copy and the device's, if it uses them.
    fn uses(self) -> [Option<bool>; 2] {
        match self {
            Self::Kernel { writes } => [None, Some(writes)],
            Self::Update { to_device } => [Some(!to_device), Some(to_device)],
            Self::Host { writes } => [Some(writes), None],
        }
    }

    fn conflicts_with(self, other: Self) -> bool {
        self.uses()
            .into_iter()
            .zip(other.uses())
            .any(|(a, b)| a.zip(b).is_some_and(|(a, b)| a || b))
    }
}

fn step() -> impl Strategy<Value = Step> {
    let work = prop_oneof![
        3 => any::<bool>().prop_map(|writes| Work::Kernel { writes }),
        2 => any::<bool>().prop_map(|to_device| Work::Update { to_device }),
        1 => any::<bool>().prop_map(|writes| Work::Host { writes }),
    ];
    let clauses = (prop::bool::weighted(0.7), 0..NAMES, prop::option::weighted(0.8, any::<bool>()));
    prop_oneof![
        12 => (work, 0..ELEMENTS, clauses).prop_map(|(work, element, (is_deferred, name, depend))| {
            let is_directive = !matches!(work, Work::Host { .. });
            let (is_deferred, depend) = (is_deferred && is_directive, depend.filter(|_| is_directive));
            Step::Work { work, element, is_deferred, name, depend }
        }),
        1 => Just(Step::WaitForAll),
        2 => (0..NAMES).prop_map(Step::WaitFor),
        2 => (0..NAMES, 0..NAMES).prop_map(|(one, other)| Step::Other(one, other)),
    ]
}

/// A piece of work in a program.
struct Node {
    work: Work,
    element: usize,
    name: usize,
    depend: Option<bool>,
    /// The line of its access, or else of its directive.
    line: usize,
    /// A bit for each node that comes before it, and its own.
    after: u64,
}

/// One graph, as it is being written.
struct Graph<'a> {
    source: &'a mut String,
    is_openacc: bool,
    nodes: Vec<Node>,
    /// A bit for each node that the host has waited for, and that each queue has.
    done: u64,
    queues: [u64; NAMES],
    /// The number of nodes at the start of the open task group.
    group: Option<usize>,
}

impl Graph<'_> {
    fn line(&mut self, text: &str) -> usize {
        writeln!(self.source, "{text}").unwrap();
        self.source.lines().count()
    }

    fn directive(&mut self, openmp: &str, openacc: &str) -> usize {
        let [model, text] = if self.is_openacc { ["acc", openacc] } else { ["omp", openmp] };
        self.line(&format!("#pragma {model} {text}"))
    }

    /// All that comes before a task with this `depend` clause, by way of the clause.
    fn predecessors(&self, name: usize, is_out: bool) -> u64 {
        let is_meant = |it: &&Node| it.name == name && it.depend.is_some_and(|out| out || is_out);
        self.nodes.iter().filter(is_meant).fold(0, |all, it| all | it.after)
    }

    fn wait_from(&mut self, first: usize) {
        self.done = self.nodes[first..].iter().fold(self.done, |all, it| all | it.after);
    }

    fn add(&mut self, step: Step) {
        match step {
            Step::Work { work, element, is_deferred, name, depend } => {
                let clause = depend.map(|out| {
                    format!("depend({}: names[{name}])", ["in", "out"][usize::from(out)])
                });
                let (nowait, queue) =
                    if is_deferred { ("nowait", format!("async({name})")) } else { <_>::default() };
                let line = self.write(
                    work,
                    element,
                    &format!("{nowait} {}", clause.unwrap_or_default()),
                    &queue,
                );
                let awaited = match depend {
                    _ if self.is_openacc => self.queues[name] * u64::from(is_deferred),
                    depend => depend.map_or(0, |is_out| self.predecessors(name, is_out)),
                };
                let after = self.done | awaited | 1 << self.nodes.len();
                *(if is_deferred { &mut self.queues[name] } else { &mut self.done }) = after;
                self.nodes.push(Node { work, element, name, depend, line, after });
            }
            Step::WaitForAll => {
                self.directive("taskwait", "wait");
                self.wait_from(0);
            }
            Step::WaitFor(name) => {
                self.directive(
                    &format!("taskwait depend(in: names[{name}])"),
                    &format!("wait({name})"),
                );
                self.done |= if self.is_openacc {
                    self.queues[name]
                } else {
                    self.predecessors(name, false)
                };
            }
            Step::Other(waiting, awaited) if self.is_openacc => {
                self.directive("", &format!("wait({awaited}) async({waiting})"));
                self.queues[waiting] |= self.queues[awaited];
            }
            Step::Other(..) if self.group.is_some() => self.close_group(),
            Step::Other(..) => {
                self.line("#pragma omp taskgroup\n{");
                self.group = Some(self.nodes.len());
            }
        }
    }

    fn write(&mut self, work: Work, element: usize, openmp: &str, openacc: &str) -> usize {
        let access = |writes| {
            format!(
                "{{ volatile int *p = &a[{element}]; {}; }}",
                if writes { "++*p" } else { "*p" }
            )
        };
        match work {
            Work::Kernel { writes } => {
                self.directive(
                    &format!("target {openmp}"),
                    &format!("serial present(a) {openacc}"),
                );
                self.line(&access(writes))
            }
            Work::Update { to_device } => {
                let [one, other] = if to_device { ["to", "device"] } else { ["from", "self"] };
                let section = format!("(a[{element}:1])");
                self.directive(
                    &format!("target update {one}{section} {openmp}"),
                    &format!("update {other}{section} {openacc}"),
                )
            }
            Work::Host { writes } => self.line(&access(writes)),
        }
    }

    fn close_group(&mut self) {
        if let Some(first) = self.group.take() {
            self.line("}");
            self.wait_from(first);
        }
    }

    /// The lines of the nodes that conflict with an earlier one, and do not come after it.
    fn faulty_lines(&self) -> Vec<usize> {
        let is_faulty = |&(at, later): &(usize, &Node)| {
            let mut earlier = self.nodes[..at].iter().enumerate();
            earlier.any(|(bit, it)| {
                it.element == later.element
                    && it.work.conflicts_with(later.work)
                    && later.after >> bit & 1 == 0
            })
        };
        self.nodes.iter().enumerate().filter(is_faulty).map(|(_, it)| it.line).collect()
    }
}

fn agree(compiler: Compiler, is_openacc: bool) {
    let (mut source, mut expected) = (String::new(), Vec::new());
    for steps in generate(prop::collection::vec(step(), 2..12)) {
        let (nodes, queues) = (Vec::new(), [0; NAMES]);
        let mut graph =
            Graph { source: &mut source, is_openacc, nodes, done: 0, queues, group: None };
        let first = graph.line(&format!(
            "void graph{}(void) {{ int a[{ELEMENTS}] = {{0}}, names[{NAMES}];",
            expected.len()
        ));
        graph.directive("target data map(to: a)\n{", "data copyin(a)\n{");
        for step in steps {
            graph.add(step);
        }
        graph.close_group();
        graph.add(Step::WaitForAll);
        expected.push((first..graph.line("}}"), graph.faulty_lines()));
    }
    let calls: Vec<_> = (0..expected.len()).map(|number| format!("graph{number}();")).collect();
    writeln!(source, "int main(void) {{ {} }}", calls.concat()).unwrap();
    let model = if is_openacc { "-fopenacc" } else { "-fopenmp" };
    let checked = compiler.build_text(&source, &["--check", model]).check(&[], &[]);
    let found = checked.lines_of("missing-wait");

    let faulty = expected.iter().filter(|(_, lines)| !lines.is_empty()).count();
    assert!(faulty > 4 && expected.len() - faulty > 4, "{faulty} of the graphs are faulty");
    for (graph, faulty) in expected {
        let found: Vec<_> = found.iter().filter(|line| graph.contains(line)).collect();
        // An operation is in one finding at most, so later conflicts may have none.
        let agrees =
            found.first().copied() == faulty.first() && found.iter().all(|it| faulty.contains(it));
        let text: Vec<_> = (1..).zip(source.lines()).filter(|(at, _)| graph.contains(at)).collect();
        assert!(agrees, "expected {faulty:?}, and found {found:?}, in {text:#?}");
    }
}

#[test]
fn clang_s_task_graphs_agree_with_the_model() {
    agree(Compiler::Clang, false);
}

#[test]
fn gcc_s_task_graphs_agree_with_the_model() {
    agree(Compiler::Gcc, false);
}

#[test]
fn openacc_s_queues_agree_with_the_model() {
    agree(Compiler::Gcc, true);
}
