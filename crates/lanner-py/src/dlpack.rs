//! Arrays on a CUDA card, from and to other libraries, by the C structures of DLPack.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};

use lanner::{Array, CudaMemory, CudaRows, ElementType};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};

use crate::calls::{InvalidInputError, exception};
use crate::device::Device;
use crate::resident::{DTYPES, DeviceArray, Values};

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;
/// By their codes.
const KINDS: [&str; 3] = ["int", "uint", "float"];
const BOOL: u8 = 6;
/// The taker of a capsule renames it, and is then the one to call the deleter.
const UNTAKEN: &CStr = c"dltensor";
const TAKEN: &CStr = c"used_dltensor";

/// `DLManagedTensor`, with the fields of its `DLTensor` in place.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In values. Null is C order.
    strides: *const i64,
    byte_offset: u64,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Tensor)>,
}

struct Taken(NonNull<Tensor>);

// SAFETY: DLPack lets any thread call the deleter, and nothing else is done with the pointer.
unsafe impl Send for Taken {}
// SAFETY: as for `Send`.
unsafe impl Sync for Taken {}

impl Drop for Taken {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and this is its last use.
        unsafe { self.0.as_ref().deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

fn take(capsule: &Bound<PyCapsule>) -> PyResult<Taken> {
    let tensor = capsule.pointer_checked(Some(UNTAKEN))?.cast();
    // SAFETY: the capsule is valid, and the name is static.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), TAKEN.as_ptr()) };
    Ok(Taken(tensor))
}

/// A tensor of the device's card, once the work that its library has queued has ended. Gives nothing unless its rows are
/// packed and aligned.
#[pyfunction]
pub fn borrow_tensor(device: &Bound<Device>, source: &Bound<PyAny>) -> PyResult<Option<DeviceArray>> {
    let (py, card, source) = (device.py(), &device.get().0, source.clone().unbind());
    let export =
        |py: Python, stream| source.call_method(py, "__dlpack__", (), Some(&[("stream", stream)].into_py_dict(py)?));
    let capsule =
        py.detach(|| card.wait_for(|stream| Python::attach(|py| export(py, stream)))).map_err(exception)??;
    let taken = take(capsule.bind(py).cast()?)?;
    // SAFETY: the capsule's name promises this structure, whose lists have an entry for each dimension.
    let (tensor, shape, strides) = unsafe {
        let tensor = taken.0.as_ref();
        let list = |first: *const i64| {
            if first.is_null() { &[][..] } else { std::slice::from_raw_parts(first, tensor.dimensions as usize) }
        };
        (tensor, Vec::from_iter(list(tensor.shape).iter().map(|&side| side as usize)), list(tensor.strides))
    };
    let dtype = match (KINDS.get(usize::from(tensor.code)), tensor.code, tensor.lanes) {
        (Some(kind), _, 1) => format!("{kind}{}", tensor.bits),
        (_, BOOL, 1) => "uint8".into(),
        (_, code, _) => {
            return Err(InvalidInputError::new_err(format!("the tensor's type, {code} in DLPack, is no real number")));
        }
    };
    let is_packed = |(axis, &stride): (usize, &i64)| {
        shape[axis] == 1 || stride as usize == shape[axis + 1..].iter().product::<usize>()
    };
    let address = tensor.data as u64 + tensor.byte_offset;
    if !(strides.iter().enumerate().all(is_packed) && address.is_multiple_of(CudaRows::ALIGNMENT)) {
        return Ok(None);
    }
    let element = DTYPES.iter().find(|entry| entry.1 == dtype).map(|entry| entry.0);
    let (values, [height, width, channels], element_type): (fn(Array) -> Values, _, _) = match (element, &shape[..]) {
        (Some(element), &[height, width]) => (Values::Rows, [height, width, 1], element),
        (Some(element), &[height, width, channels @ 1..=4]) => (Values::Rows, [height, width, channels], element),
        _ => (Values::Bytes, [1, shape.iter().product::<usize>() * usize::from(tensor.bits / 8), 1], ElementType::U8),
    };
    // SAFETY: the caller has chosen the tensor's card, the stream has been waited for, and `taken` keeps the memory.
    let array = unsafe { Array::from_cuda(card, CudaRows { address, width, height, channels, element_type }, taken) };
    Ok(Some(DeviceArray { values: values(array.map_err(exception)?), shape, dtype, device: device.clone().unbind() }))
}

/// A tensor, and what it points to.
#[repr(C)]
struct Lent {
    tensor: Tensor,
    _lists: [Vec<i64>; 2],
    _memory: CudaMemory,
}

unsafe extern "C" fn delete_lent(tensor: *mut Tensor) {
    // SAFETY: the tensor is the first field of a boxed `Lent`, and is deleted once.
    drop(unsafe { Box::from_raw(tensor.cast::<Lent>()) });
}

unsafe extern "C" fn delete_untaken(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which under this name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNTAKEN.as_ptr()) == 1 {
            delete_lent(ffi::PyCapsule_GetPointer(capsule, UNTAKEN.as_ptr()).cast());
        }
    }
}

/// The capsule of an array on a CUDA card. Its work has ended, so no stream has to wait.
#[pyfunction]
pub fn lend_tensor<'py>(py: Python<'py>, array: &DeviceArray) -> PyResult<Bound<'py, PyAny>> {
    let mut memory = array.cuda_memory().ok_or_else(|| PyBufferError::new_err("the array is not on a CUDA card"))?;
    let described =
        KINDS.iter().zip(0..).find_map(|(kind, code)| Some((code, array.dtype.strip_prefix(kind)?.parse().ok()?)));
    let (code, bits) = described.unwrap_or((BOOL, 8));
    let shape: Vec<_> = array.shape.iter().map(|&side| side as i64).collect();
    let strides: Vec<_> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    let tensor = Tensor {
        data: memory.address() as *mut c_void,
        device_type: CUDA,
        device_id: memory.card() as i32,
        dimensions: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
        manager: null_mut(),
        deleter: Some(delete_lent),
    };
    let lent = Box::into_raw(Box::new(Lent { tensor, _lists: [shape, strides], _memory: memory }));
    // SAFETY: the name is static, and the capsule or its taker frees the box.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(lent.cast(), UNTAKEN.as_ptr(), Some(delete_untaken))) }
}
