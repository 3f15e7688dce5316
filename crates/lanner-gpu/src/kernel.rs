//! How a kernel is registered, and the form in which its generated code is stored.

use std::io::{Read, Write};
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// What a kernel is compiled for. Later CUDA targets can run the code of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Target {
    /// WGSL, for wgpu.
    Wgsl,
    /// PTX for every card from Maxwell on.
    Sm50,
    /// PTX with `dp4a`, from Pascal on.
    Sm61,
    /// PTX with `mma.sync` and `cp.async`, from Ampere on.
    Sm80,
    /// PTX with `wgmma`, for Hopper only.
    Sm90a,
}

impl Target {
    /// Whether kernels for this target may use tensor cores.
    pub const fn has_tensor_cores(self) -> bool {
        matches!(self, Self::Sm80 | Self::Sm90a)
    }
}

/// A kernel's code for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// What the code is for.
    pub target: Target,
    /// Threads in a cube.
    pub threads: u32,
    /// Shared memory of a cube.
    pub shared_bytes: u32,
    /// PTX or WGSL. The entry point has the kernel's name.
    pub code: String,
}

/// The content of a file in `compiled/`: gzipped JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compiled {
    format_version: u32,
    /// For each buffer, whether the kernel writes to it.
    pub writes: Vec<bool>,
    /// In rising order of target.
    pub variants: Vec<Variant>,
}

impl Compiled {
    /// Bundles the variants of one kernel.
    pub fn new(writes: Vec<bool>, variants: Vec<Variant>) -> Self {
        Self { format_version: 1, writes, variants }
    }

    /// Reads the stored form.
    pub fn decode(bytes: &[u8]) -> std::io::Result<Self> {
        let mut json = Vec::new();
        flate2::read::GzDecoder::new(bytes).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Gives the stored form.
    pub fn encode(&self) -> std::io::Result<Vec<u8>> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(&serde_json::to_vec(self)?)?;
        encoder.finish()
    }
}

/// A kernel that takes `BUFFERS` buffers and one `A`. Declared with [`kernels!`](crate::kernels).
pub struct Kernel<A, const BUFFERS: usize> {
    pub(crate) name: &'static str,
    pub(crate) compiled: &'static [u8],
    arguments: PhantomData<fn(A)>,
}

impl<A, const BUFFERS: usize> Kernel<A, BUFFERS> {
    #[doc(hidden)]
    pub const fn new(name: &'static str, compiled: &'static [u8]) -> Self {
        Self { name, compiled, arguments: PhantomData }
    }
}

/// An array among a kernel's arguments. Kernels may index it only with compile-time values.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Table<T, const N: usize>(pub [T; N]);

impl<T, const N: usize> std::ops::Index<usize> for Table<T, N> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        &self.0[index]
    }
}

/// Declares structs that the host fills and kernels read, so that the two cannot disagree on a layout.
///
/// Fields are `u32`, `i32`, `f32`, a [`Table`] or another such struct.
#[macro_export]
macro_rules! arguments {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
        #[cfg_attr(feature = "kernel-source", derive(cubecl::prelude::CubeType))]
        #[repr(C)]
        $vis struct $name {
            $($(#[$field_meta])* $field_vis $field: $type,)*
        }

        #[cfg(feature = "kernel-source")]
        impl $crate::source::Argument for $name {
            fn declare(builder: &mut cubecl::prelude::KernelBuilder) -> Self::ExpandType {
                type Expand = <$name as cubecl::prelude::CubeType>::ExpandType;
                Expand { $($field: <$type as $crate::source::Argument>::declare(builder),)* }
            }
        }
    )*};
}

/// Registers kernels: the one step between a `#[cube]` function and `cargo xtask kernels`.
///
/// `static BLUR = blur(source, target; BlurArgs; 5), threads 256;` stands for the function
/// `blur(cube: u32, source, target, args: &BlurArgs, #[comptime] 5)`, where `cube` is the index of the cube in the
/// whole launch, however the runtime slices it. Every kernel is compiled for WGSL and `sm_50`. Ending with
/// `, for target in [Sm80]` adds targets, and lets the thread count and the compile-time values depend on `target`.
/// Before that, `, cubes 4` has CUDA's compiler use so few registers that a multiprocessor holds four cubes.
#[macro_export]
macro_rules! kernels {
    ($($(#[$meta:meta])* $vis:vis static $name:ident =
        $($function:ident)::+($($buffer:ident),+; $arguments:ty $(; $($constant:expr),+)?),
        threads $threads:expr $(, cubes $cubes:literal)? $(, for $target:ident in [$($extra:ident),*])?;
    )*) => {$(
        $(#[$meta])*
        $vis static $name: $crate::Kernel<$arguments, { [$(stringify!($buffer)),+].len() }> = {
            // The generated file holds the thread count; this keeps its constants in use.
            let _ = |_target: $crate::Target| -> u32 { $(let $target = _target; let _ = $target;)? $threads };
            #[cfg(not(feature = "kernel-source"))]
            let compiled = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/compiled/", stringify!($name), ".gz"));
            #[cfg(feature = "kernel-source")]
            let compiled = &[];
            $crate::Kernel::new(stringify!($name), compiled)
        };

        #[cfg(feature = "kernel-source")]
        $crate::source::submit! {
            $crate::source::Source {
                name: stringify!($name),
                folder: concat!(env!("CARGO_MANIFEST_DIR"), "/compiled"),
                extra_targets: &[$($($crate::Target::$extra),*)?],
                resident_cubes: [$($cubes,)? 0][0],
                threads: |_target| { $(let $target = _target; let _ = $target;)? $threads },
                expand: |builder, _target| {
                    $(let $target = _target;)?
                    $(let $buffer = &mut $crate::source::declare_buffer(builder);)+
                    let cube = $crate::source::declare_cube_index(builder);
                    let arguments = <$arguments as $crate::source::Argument>::declare(builder);
                    $($function)::+::expand(&builder.scope, cube, $($buffer,)+ &arguments $($(, $constant)+)?);
                },
            }
        }
    )*};
}
