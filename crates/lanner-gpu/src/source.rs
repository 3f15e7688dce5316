//! The compiler's view of a registered kernel. Only `cargo xtask kernels` builds this.
//!
//! Every argument is declared as a `u32` scalar. CubeCL lays scalars of one type out in order, so its argument block
//! is the index of the slice's first cube followed by the bytes of the host's struct.

#![expect(missing_docs, reason = "`#[cube]` makes a module without any")]

use cubecl::prelude::*;
#[doc(hidden)]
pub use inventory::submit;

pub use crate::byte_dot::{BYTE_DOT_MARK, byte_dot};
use crate::{Table, Target};

/// A kernel as registered by [`kernels!`](crate::kernels).
pub struct Source {
    /// The name of the static, of the entry point and of the generated file.
    pub name: &'static str,
    /// Where the generated file belongs.
    pub folder: &'static str,
    /// Targets beyond WGSL and `sm_50`.
    pub extra_targets: &'static [Target],
    /// Cubes that should fit a multiprocessor, or 0 to leave that to the compiler.
    pub resident_cubes: u32,
    /// Threads in a cube.
    pub threads: fn(Target) -> u32,
    /// Declares the parameters and emits the body.
    pub expand: fn(&mut KernelBuilder, Target),
}

inventory::collect!(Source);

/// A value that the host can pass to a kernel.
pub trait Argument: CubeType {
    /// Takes the next words of the argument block.
    fn declare(builder: &mut KernelBuilder) -> Self::ExpandType;
}

impl Argument for u32 {
    fn declare(builder: &mut KernelBuilder) -> Self::ExpandType {
        u32::expand_scalar(builder)
    }
}

impl Argument for i32 {
    fn declare(builder: &mut KernelBuilder) -> Self::ExpandType {
        let word = u32::declare(builder);
        from_word::expand::<i32>(&builder.scope, word)
    }
}

impl Argument for f32 {
    fn declare(builder: &mut KernelBuilder) -> Self::ExpandType {
        let word = u32::declare(builder);
        from_word::expand::<f32>(&builder.scope, word)
    }
}

impl<T: CubePrimitive, const N: usize> CubeType for Table<T, N> {
    type ExpandType = SequenceExpand<T>;
}

impl<T: CubePrimitive + Argument, const N: usize> Argument for Table<T, N> {
    fn declare(builder: &mut KernelBuilder) -> Self::ExpandType {
        let mut table = Sequence::<T>::__expand_new(&builder.scope);
        for _ in 0..N {
            let value = T::declare(builder);
            table.__expand_push_method(&builder.scope, value);
        }
        table
    }
}

/// Takes the next buffer binding.
pub fn declare_buffer<T: CubePrimitive>(builder: &mut KernelBuilder) -> NativeExpand<[T]> {
    <[T] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, builder)
}

/// Takes the first word of the argument block and gives the cube's index in the whole launch.
pub fn declare_cube_index(builder: &mut KernelBuilder) -> NativeExpand<u32> {
    let first = u32::declare(builder);
    cube_index::expand(&builder.scope, first)
}

/// An index below 2^31, marked as such. Adding a constant then cannot wrap, so the constant becomes part of the load or
/// store, and not two more instructions.
#[cube]
pub fn bounded(index: usize) -> usize {
    index & 0x7fff_ffff
}

#[cube]
fn cube_index(first: u32) -> u32 {
    first + CUBE_POS_X
}

#[cube]
fn from_word<T: Scalar>(word: u32) -> T {
    T::reinterpret(word)
}
