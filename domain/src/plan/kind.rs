//! The kinds of variable, which the host and the sink must agree on.

use std::fmt;

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $code:literal $name:literal,)*) => {
        /// What a variable is. Each has the number and the name that it has in Intel's ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Kind {
            $(#[doc = concat!("`", $name, "`:")] $(#[$doc])* $variant = $code,)*
        }

        impl Kind {
            /// The kind with this number.
            #[inline]
            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    };
}

kinds! {
    /// a variable that moves by value.
    Data = 1 "c_data",
    /// the elements behind a pointer.
    DataPtr = 2 "c_data_ptr",
    /// a function pointer, which travels as the function's name.
    FuncPtr = 3 "c_func_ptr",
    /// a pointer that moves by value.
    VoidPtr = 4 "c_void_ptr",
    /// the C string behind a pointer.
    StringPtr = 5 "c_string_ptr",
    /// a dope vector, apart from its base address.
    Dv = 6 "c_dv",
    /// a dope vector's elements.
    DvData = 7 "c_dv_data",
    /// a section of a dope vector's elements.
    DvDataSlice = 8 "c_dv_data_slice",
    /// the dope vector behind a pointer.
    DvPtr = 9 "c_dv_ptr",
    /// the elements of the dope vector behind a pointer.
    DvPtrData = 10 "c_dv_ptr_data",
    /// a section of the elements of the dope vector behind a pointer.
    DvPtrDataSlice = 11 "c_dv_ptr_data_slice",
    /// a section of an array variable.
    CeanVar = 12 "c_cean_var",
    /// a section of the array behind a pointer.
    CeanVarPtr = 13 "c_cean_var_ptr",
    /// an array of pointers, or the kind of its elements if they point at data.
    DataPtrArray = 14 "c_data_ptr_array",
    /// stands in for a kind whose number is above 15.
    ExtendedType = 15 "c_extended_type",
    /// the kind of a pointer array's elements if they point at functions.
    FuncPtrArray = 16 "c_func_ptr_array",
    /// the kind of a pointer array's elements if they move by value.
    VoidPtrArray = 17 "c_void_ptr_array",
    /// the kind of a pointer array's elements if they point at C strings.
    StringPtrArray = 18 "c_string_ptr_array",
    /// a `c_data_ptr` that is a member of the struct behind a pointer.
    DataPtrPtr = 19 "c_data_ptr_ptr",
    /// a `c_func_ptr` that is a member of the struct behind a pointer.
    FuncPtrPtr = 20 "c_func_ptr_ptr",
    /// a `c_void_ptr` that is a member of the struct behind a pointer.
    VoidPtrPtr = 21 "c_void_ptr_ptr",
    /// a `c_string_ptr` that is a member of the struct behind a pointer.
    StringPtrPtr = 22 "c_string_ptr_ptr",
    /// a `c_cean_var_ptr` that is a member of the struct behind a pointer.
    CeanVarPtrPtr = 23 "c_cean_var_ptr_ptr",
}

/// The kinds of a variable's two ends. They are the same unless it has an `into`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds {
    /// The kind of the variable in the clause.
    pub source: Kind,
    /// The kind of the variable in its `into`.
    pub destination: Kind,
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { source, destination } if source == destination => source.fmt(f),
            Self { source, destination } => write!(f, "{source} into {destination}"),
        }
    }
}
