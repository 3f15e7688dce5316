//! The small operations that only `lanner.cv2` has.

use lanner::Detection;
use numpy::ndarray::Array2;
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods, ToPyArray,
};
use pyo3::prelude::*;

use crate::arrays::{Flat, Input, into_numpy};
use crate::calls::{InvalidInputError, exception, unsigned};

#[pyfunction]
pub fn bgr_to_gray<'py>(py: Python<'py>, image: Input) -> PyResult<Bound<'py, PyAny>> {
    let pixels = image.view()?;
    into_numpy(py, py.detach(|| pixels.bgr_to_gray()).map_err(exception)?)
}

#[pyfunction]
pub fn fit_homography<'py>(
    src: PyReadonlyArray2<'py, f64>,
    dst: PyReadonlyArray2<f64>,
) -> PyResult<Option<Flat<'py, f64>>> {
    let found =
        lanner::fit_homography(src.as_slice()?.as_chunks().0, dst.as_slice()?.as_chunks().0).map_err(exception)?;
    Ok(found.map(|found| found.matrix.as_flattened().to_pyarray(src.py())))
}

/// Maps points of `N` coordinates by a square matrix. One at infinity becomes zeros.
fn project<T: Copy + Into<f64>, const N: usize>(
    points: &[T],
    matrix: &[f64],
    mapped: &mut [T],
    narrow: impl Fn(f64) -> T,
) {
    let rows: [([f64; N], f64); 4] = std::array::from_fn(|row| {
        let row = &matrix[row.min(N) * (N + 1)..];
        (std::array::from_fn(|axis| row[axis]), row[N])
    });
    for (point, mapped) in points.as_chunks::<N>().0.iter().zip(mapped.as_chunks_mut::<N>().0) {
        let product = |row: usize| (0..N).fold(rows[row].1, |sum, axis| sum + rows[row].0[axis] * point[axis].into());
        let gain = if product(N) == 0.0 { 0.0 } else { product(N).recip() };
        *mapped = std::array::from_fn(|axis| narrow(product(axis) * gain));
    }
}

/// Takes packed arrays, and points of float32 or float64.
#[pyfunction]
pub fn perspective_transform<'py>(
    points: &Bound<'py, PyAny>,
    matrix: &Bound<PyArrayDyn<f64>>,
) -> PyResult<Bound<'py, PyAny>> {
    fn of<'py, T: numpy::Element + Copy + Into<f64>>(
        points: &Bound<'py, PyArrayDyn<T>>,
        matrix: &Bound<PyArrayDyn<f64>>,
        narrow: impl Fn(f64) -> T,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the GIL is held throughout, and every value of the new array is written.
        unsafe {
            let mapped = PyArrayDyn::<T>::new(points.py(), points.shape(), false);
            let slices = (points.as_slice()?, matrix.as_slice()?, mapped.as_slice_mut()?);
            match (points.shape().last(), matrix.shape()) {
                (Some(2), [3, 3]) => project::<T, 2>(slices.0, slices.1, slices.2, narrow),
                (Some(3), [4, 4]) => project::<T, 3>(slices.0, slices.1, slices.2, narrow),
                (_, shape) => {
                    let rule = "2 coordinates need a 3 x 3 matrix, and 3 a 4 x 4 one";
                    return Err(InvalidInputError::new_err(format!(
                        "the points are {:?} and the matrix {shape:?}, but {rule}",
                        points.shape()
                    )));
                }
            }
            Ok(mapped.into_any())
        }
    }
    match points.cast::<PyArrayDyn<f32>>() {
        Ok(points) => of(points, matrix, |value| value as f32),
        Err(_) => of(points.cast::<PyArrayDyn<f64>>()?, matrix, |value| value),
    }
}

#[pyfunction]
pub fn group_rectangles<'py>(
    boxes: PyReadonlyArray2<'py, i32>,
    min_neighbors: usize,
    tolerance: f64,
) -> PyResult<(Bound<'py, PyArray2<i32>>, Flat<'py, i32>)> {
    let (py, boxes) = (boxes.py(), boxes.as_slice()?.as_chunks::<4>().0);
    // The library's boxes have no negative corner. An even shift leaves the rounding of means as it is.
    let shift = -(boxes.iter().fold(0, |least, &[x, y, ..]| x.min(y).min(least)) as i128 & !1);
    let window = |&[x, y, width, height]: &[i32; 4]| {
        let [x, y] = [x, y].map(|at| (i128::from(at) + shift) as usize);
        let (width, height) = (unsigned("a width", width.into())?, unsigned("a height", height.into())?);
        Ok(Detection { x, y, width, height, neighbors: 1, confidence: 0.0 })
    };
    let groups = lanner::group_boxes(boxes.iter().map(window).collect::<PyResult<_>>()?, min_neighbors, tolerance);
    let row = |group: &Detection| {
        [group.x as i128 - shift, group.y as i128 - shift, group.width as i128, group.height as i128]
            .map(|value| value as i32)
    };
    let rows = Array2::from(groups.iter().map(row).collect::<Vec<_>>()).into_pyarray(py);
    Ok((rows, PyArray1::from_iter(py, groups.iter().map(|group| group.neighbors as i32))))
}
