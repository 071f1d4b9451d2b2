//! GCC's statements, by way of the functions that the compiler exports to its plug-ins.
//!
//! The functions are found by their mangled names, which are the same from GCC 12 to 16. Of the layout of a
//! statement, this relies on the first word, and on the order of the fields from a directive's body on. The
//! body's own place differs between releases, and is measured.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

/// A `tree`: a variable, a constant or a type.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Tree(*mut c_void);

/// A `gimple *`: a statement, which also stands for the sequence that starts with it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Statement(*mut usize);

/// A `gimple_stmt_iterator`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Cursor {
    statement: Statement,
    sequence: *mut Statement,
    block: *mut c_void,
}

/// The fields of a `gomp_for` from its body on.
#[repr(C)]
struct LoopFields {
    body: Statement,
    clauses: Tree,
    depth: usize,
    levels: *const Level,
}

/// A `gimple_omp_for_iter`.
#[repr(C)]
struct Level {
    condition: c_int,
    index: Tree,
    bounds_and_step: [Tree; 3],
}

/// A `walk_stmt_info`, of which GCC needs only the zeros, and then what our callback needs.
#[repr(C)]
struct Walk<'a> {
    info: [usize; 32],
    gcc: &'a Gcc,
    visit: Visit<'a>,
}

type Visit<'a> = &'a mut dyn FnMut(&mut Place<'_>);
type Callback = unsafe extern "C" fn(&Cursor, &mut bool, *mut Walk<'_>) -> Tree;
type Insert = unsafe extern "C" fn(&mut Cursor, Statement, c_int);
type Append = unsafe extern "C" fn(&mut Statement, Statement);

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn open_memstream(text: &mut *mut c_char, len: &mut usize) -> *mut c_void;
    fn fclose(file: *mut c_void) -> c_int;
    fn free(block: *mut c_char);
}

/// The compiler. A value exists only within a pass, while no garbage is collected.
pub(crate) struct Gcc {
    function: *const Tree,
    code_names: *const *const c_char,
    integer_types: *const Tree,
    body_of: unsafe extern "C" fn(Tree) -> Statement,
    set_body: unsafe extern "C" fn(Tree, Statement),
    walk: unsafe extern "C" fn(*mut Statement, Callback, usize, *mut Walk<'_>),
    print: unsafe extern "C" fn(*mut c_void, Statement, c_int, u64),
    function_type: unsafe extern "C" fn(Tree, ...) -> Tree,
    declare: unsafe extern "C" fn(*const c_char, Tree) -> Tree,
    constant: unsafe extern "C" fn(Tree, i64) -> Tree,
    new_call: unsafe extern "C" fn(Tree, c_uint, ...) -> Statement,
    new_section: unsafe extern "C" fn(Statement) -> Statement,
    add_statement: Append,
    add_sequence: Append,
    insert_before: Insert,
    insert_after: Insert,
}

/// What a statement is.
pub(crate) enum Kind {
    Call,
    /// A target region, or a data or compute region of OpenACC's.
    Target,
    Loop(Loop),
    Other,
}

/// A loop that has a directive.
pub(crate) struct Loop {
    /// Whether it is a part of a combined construct that has a further loop within it, or around it.
    pub(crate) has_inner_part: bool,
    pub(crate) has_outer_part: bool,
    /// The index of each loop that is collapsed.
    pub(crate) indices: Vec<Tree>,
}

/// A statement in its sequence.
pub(crate) struct Place<'a> {
    gcc: &'a Gcc,
    cursor: Cursor,
    /// Whether the walk is to leave out the statement's body.
    is_body_edited: bool,
}

/// # Safety
/// This process is GCC, and `T` is the type of a pointer to `name`.
unsafe fn find<T>(name: &'static CStr) -> Result<T, &'static CStr> {
    // SAFETY: a null library means any, and a symbol's address is such a pointer.
    unsafe {
        let address = dlsym(null_mut(), name.as_ptr());
        if address.is_null() { Err(name) } else { Ok(std::mem::transmute_copy(&address)) }
    }
}

/// Has GCC call `edit` for each function, before the pass with this name. The error is a symbol that it lacks.
///
/// # Safety
/// This process is GCC, and `plugin` is the name that it has for this plug-in.
pub(crate) unsafe fn before_pass(
    plugin: *const c_char,
    pass: &'static CStr,
    edit: fn(&Gcc),
) -> Result<(), &'static CStr> {
    type Hook = (Gcc, &'static CStr, fn(&Gcc));
    /// An `opt_pass` has its table of methods, its type and its name.
    unsafe extern "C" fn on_pass(
        &(_, _, name): &(usize, usize, *const c_char),
        (gcc, pass, edit): &Hook,
    ) {
        // SAFETY: a pass's name is null or a C string.
        if !name.is_null() && unsafe { CStr::from_ptr(name) } == *pass {
            edit(gcc);
        }
    }
    // SAFETY: these are the functions' prototypes, and the hook is never freed.
    unsafe {
        let event: unsafe extern "C" fn(*const c_char, c_int) -> c_int =
            find(c"get_named_event_id")?;
        let register: unsafe extern "C" fn(*const c_char, c_int, *const (), &Hook) =
            find(c"register_callback")?;
        let hook = Box::leak(Box::new((Gcc::find()?, pass, edit)));
        register(plugin, event(c"PLUGIN_PASS_EXECUTION".as_ptr(), 0), on_pass as *const (), hook);
    }
    Ok(())
}

impl Gcc {
    /// # Safety
    /// This process is GCC.
    unsafe fn find() -> Result<Self, &'static CStr> {
        // SAFETY: each field has the type that the symbol's mangled name, or GCC's header, gives it.
        unsafe {
            Ok(Self {
                function: find(c"current_function_decl")?,
                code_names: find(c"gimple_code_name")?,
                integer_types: find(c"integer_types")?,
                body_of: find(c"_Z11gimple_bodyP9tree_node")?,
                set_body: find(c"_Z15gimple_set_bodyP9tree_nodeP6gimple")?,
                walk: find(
                    c"_Z19walk_gimple_seq_modPP6gimplePFP9tree_nodeP20gimple_stmt_iteratorPbP14walk_stmt_infoEPFS3_PS3_PiPvES8_",
                )?,
                print: find(c"_Z17print_gimple_stmtP8_IO_FILEP6gimplei9dump_flag")?,
                function_type: find(c"_Z32build_varargs_function_type_listP9tree_nodez")?,
                declare: find(c"_Z13build_fn_declPKcP9tree_node")?,
                constant: find(c"_Z13build_int_cstP9tree_node8poly_intILj1ElE")?,
                new_call: find(c"_Z17gimple_build_callP9tree_nodejz")?,
                new_section: find(c"_Z24gimple_build_omp_sectionP6gimple")?,
                add_statement: find(c"_Z34gimple_seq_add_stmt_without_updatePP6gimpleS0_")?,
                add_sequence: find(c"_Z33gimple_seq_add_seq_without_updatePP6gimpleS0_")?,
                insert_before: find(c"_Z32gsi_insert_before_without_updateP20gimple_stmt_iteratorP6gimple19gsi_iterator_update")?,
                insert_after: find(c"_Z31gsi_insert_after_without_updateP20gimple_stmt_iteratorP6gimple19gsi_iterator_update")?,
            })
        }
    }

    /// Shows `visit` each statement of the current function.
    pub(crate) fn edit_function(&self, visit: Visit<'_>) {
        // SAFETY: a pass is about to run on the current function, whose body is still one sequence.
        unsafe {
            let mut body = (self.body_of)(*self.function);
            self.edit_sequence(&raw mut body, visit);
            (self.set_body)(*self.function, body);
        }
    }

    /// # Safety
    /// `sequence` points at the head of a sequence.
    unsafe fn edit_sequence(&self, sequence: *mut Statement, visit: Visit<'_>) {
        unsafe extern "C" fn callback(
            &cursor: &Cursor,
            is_done: &mut bool,
            walk: *mut Walk<'_>,
        ) -> Tree {
            // SAFETY: GCC passes on the record that it was given, and leaves our fields alone.
            let (gcc, visit) = unsafe { ((*walk).gcc, &mut *(*walk).visit) };
            let mut place = Place { gcc, cursor, is_body_edited: false };
            visit(&mut place);
            *is_done = place.is_body_edited;
            Tree(null_mut())
        }
        let mut walk = Walk { info: [0; 32], gcc: self, visit: &mut |place| visit(place) };
        // SAFETY: the sequence is valid, and there is no callback for operands.
        unsafe { (self.walk)(sequence, callback, 0, &raw mut walk) };
    }

    /// A call of the C function `name`, with `numbers` and then up to three `variables`.
    pub(crate) fn call(&self, name: &CStr, numbers: &[u32], variables: &[Tree]) -> Statement {
        const INT: usize = 5;
        // SAFETY: the list of types ends with null, and the call reads as many arguments as its count says.
        unsafe {
            let int = *self.integer_types.add(INT);
            let function =
                (self.declare)(name.as_ptr(), (self.function_type)(int, null_mut::<c_void>()));
            let numbers = numbers.iter().map(|it| (self.constant)(int, it.cast_signed().into()));
            let mut all: Vec<_> = numbers.chain(variables.iter().copied()).collect();
            let count = all.len() as c_uint;
            all.resize(6, (self.constant)(int, 0));
            // Any mark with indices has three of them, so that equal iterations have equal marks.
            let count = if variables.is_empty() { count } else { 6 };
            (self.new_call)(function, count, all[0], all[1], all[2], all[3], all[4], all[5])
        }
    }

    /// The field that has the body of a `directive`.
    fn body(&self, directive: Statement) -> *mut Statement {
        // SAFETY: a new section has nothing but the fields of all directives, of which the last is the body
        // that it was given. So the search ends within it.
        let offset = unsafe {
            let probe = (self.new_section)(directive).0;
            (0..usize::MAX).take_while(|&at| *probe.add(at) != directive.0.addr()).count()
        };
        directive.0.wrapping_add(offset).cast()
    }
}

impl Place<'_> {
    pub(crate) fn kind(&self) -> Kind {
        const HAS_INNER_PART: u8 = 1 << 3;
        const HAS_OUTER_PART: u8 = 1 << 4;
        let statement = self.cursor.statement;
        // SAFETY: a statement starts with its code, a byte of flags and its subcode, and each code has a name.
        // A loop has the fields of one, with a level for each loop that is collapsed.
        unsafe {
            let [code, _, subcode] = statement.0.cast::<[u8; 3]>().read();
            match CStr::from_ptr(*self.gcc.code_names.add(code.into())).to_bytes() {
                b"gimple_call" => Kind::Call,
                b"gimple_omp_target" => Kind::Target,
                b"gimple_omp_for" => {
                    let fields = &*self.gcc.body(statement).cast::<LoopFields>();
                    let levels = std::slice::from_raw_parts(fields.levels, fields.depth);
                    Kind::Loop(Loop {
                        has_inner_part: subcode & HAS_INNER_PART != 0,
                        has_outer_part: subcode & HAS_OUTER_PART != 0,
                        indices: levels.iter().map(|level| level.index).collect(),
                    })
                }
                _ => Kind::Other,
            }
        }
    }

    /// The statement as GCC's dumps have it. A directive's clauses are on the first line.
    pub(crate) fn text(&self) -> String {
        let (mut start, mut len) = (null_mut(), 0);
        // SAFETY: closing the file leaves a C string in a block that is ours to free.
        unsafe {
            let file = open_memstream(&mut start, &mut len);
            assert!(!file.is_null(), "there is no memory");
            (self.gcc.print)(file, self.cursor.statement, 0, 0);
            fclose(file);
            let text = CStr::from_ptr(start).to_string_lossy().into_owned();
            free(start);
            text
        }
    }

    /// The field that has the body of this statement, if it is a region or a loop.
    fn body(&self) -> Option<*mut Statement> {
        matches!(self.kind(), Kind::Target | Kind::Loop(_))
            .then(|| self.gcc.body(self.cursor.statement))
    }

    /// Shows `visit` each statement within this region or loop, which the present walk then leaves out.
    pub(crate) fn edit_body(&mut self, visit: Visit<'_>) {
        if let Some(body) = self.body() {
            self.is_body_edited = true;
            // SAFETY: the field is the head of a sequence.
            unsafe { self.gcc.edit_sequence(body, visit) };
        }
    }

    /// Makes a `new` statement the first of this region or loop.
    pub(crate) fn prepend_to_body(&mut self, new: Statement) {
        let Some(body) = self.body() else { return };
        let mut sequence = Statement(null_mut());
        // SAFETY: the field is the head of a sequence, and null is an empty one.
        unsafe {
            (self.gcc.add_statement)(&mut sequence, new);
            (self.gcc.add_sequence)(&mut sequence, *body);
            *body = sequence;
        }
    }

    pub(crate) fn insert_before(&mut self, new: Statement) {
        self.insert(self.gcc.insert_before, new);
    }

    pub(crate) fn insert_after(&mut self, new: Statement) {
        self.insert(self.gcc.insert_after, new);
    }

    fn insert(&mut self, insert: Insert, new: Statement) {
        /// `GSI_NEW_STMT`. It only says where the cursor goes, and that is a copy.
        const TO_NEW: c_int = 2;
        // SAFETY: the cursor is at a statement of its sequence, and the new one is in none yet.
        unsafe { insert(&mut self.cursor.clone(), new, TO_NEW) };
    }
}
