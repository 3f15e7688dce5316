//! From the samples of a TIFF's first page to gray or RGB, with any alpha.

use std::io::{self, Read, Seek, SeekFrom};

use image::metadata::Orientation;
use tiff::ColorType;
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::{ByteOrder, PhotometricInterpretation, Tag};

use super::{Decoding, MAX_DECODED_BYTES, Source, blank, check_size};
use crate::{Array, Element};

pub fn is_tiff(start: &[u8]) -> bool {
    [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"].iter().any(|magic| start.starts_with(*magic))
}

/// How the samples of a pixel give its colour.
enum Model {
    Plain,
    /// Inks, and perhaps alpha.
    Cmyk,
    YCbCr,
    /// All reds, all greens and all blues.
    Palette(Vec<u16>),
}

pub fn decode(file: &mut dyn Source) -> Decoding<(Array, Orientation)> {
    let mut decoder = Decoder::new(Amended { file: &mut *file, position: 0, byte: None })?;
    let mut palette = None;
    if decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?
        == Some(PhotometricInterpretation::RGBPalette.to_u16())
    {
        // Some programs write colours of 8 bits, in place of 16.
        let colors = decoder.get_tag_u16_vec(Tag::ColorMap)?;
        let gain = if colors.iter().all(|&color| color < 256) { 257 } else { 1 };
        palette = Some(Vec::from_iter(colors.iter().map(|color| color * gain)));
        // The library refuses palettes, so it gets a file whose tag says that the indices are gray.
        let byte = Some((interpretation_byte(decoder)?, PhotometricInterpretation::BlackIsZero.to_u16() as u8));
        file.rewind()?;
        decoder = Decoder::new(Amended { file, position: 0, byte })?;
    }
    let (mut limits, mut samples) = (Limits::default(), DecodingResult::U8(Vec::new()));
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (MAX_DECODED_BYTES, 2 * MAX_DECODED_BYTES);
    let mut decoder = decoder.with_limits(limits.clone());
    let (color, size) = (decoder.colortype()?, <[u32; 2]>::from(decoder.dimensions()?).map(|side| side as usize));
    let (count, bits) = (usize::from(color.num_samples()), usize::from(color.bit_depth()));
    let model = match (palette, color) {
        (Some(palette), _) if count == 1 && bits <= 16 && palette.len() == 3 << bits => Model::Palette(palette),
        (None, ColorType::CMYK(8 | 16) | ColorType::CMYKA(8 | 16)) => Model::Cmyk,
        (None, ColorType::YCbCr(8)) => Model::YCbCr,
        (None, ColorType::Gray(_) | ColorType::RGB(_) | ColorType::RGBA(_)) => Model::Plain,
        (None, ColorType::Multiband { .. }) if count <= 4 && bits >= 8 => Model::Plain,
        _ => return Err(format!("its pixels are {color:?}, which is not supported").into()),
    };
    check_size(size, count * bits.div_ceil(8))?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation)?.and_then(Orientation::from_exif);
    let layout = decoder.image_buffer_layout()?;
    let is_planar = layout.planes > 1;
    if is_planar && decoder.get_chunk_type() == ChunkType::Tile && bits >= 8 {
        samples.resize_to(&layout, &limits)?;
        read_planes_of_tiles(&mut decoder, size, bits / 8, samples.as_buffer(0).as_bytes_mut())?;
    } else {
        decoder.read_image_to_buffer(&mut samples)?;
    }
    let page = Page { size, count, is_planar, model };
    let image = match samples {
        DecodingResult::U8(packed) if bits < 8 => {
            let gain = if matches!(page.model, Model::Plain) { 255 / ((1 << bits) - 1) } else { 1 };
            page.pixels(&unpacked(&packed, size[0], bits, gain), 255.0, |value| value as u8)
        }
        DecodingResult::U8(samples) => page.pixels(&samples, 255.0, |value| value as u8),
        DecodingResult::U16(samples) => page.pixels(&samples, 65535.0, |value| value as u16),
        other => page.pixels(&floats(other), 1.0, |value| value),
    };
    Ok((image?, orientation.unwrap_or(Orientation::NoTransforms)))
}

/// The library crops the lowest tiles only in the first plane, and writes those of the others past their ends.
fn read_planes_of_tiles(
    decoder: &mut Decoder<Amended>,
    [width, height]: [usize; 2],
    sample_bytes: usize,
    planes: &mut [u8],
) -> Decoding<()> {
    let (row_bytes, tile) =
        (width * sample_bytes, <[u32; 2]>::from(decoder.chunk_dimensions()).map(|side| side as usize));
    let mut indices = 0..;
    for band in planes.chunks_exact_mut(height * row_bytes).flat_map(|plane| plane.chunks_mut(tile[1] * row_bytes)) {
        for (left, index) in (0..width).step_by(tile[0]).zip(&mut indices) {
            let (mut samples, length) = (decoder.read_chunk(index)?, tile[0].min(width - left) * sample_bytes);
            for (row, source) in
                band.chunks_exact_mut(row_bytes).zip(samples.as_buffer(0).as_bytes().chunks_exact(length))
            {
                row[left * sample_bytes..][..length].copy_from_slice(source);
            }
        }
    }
    Ok(())
}

fn unpacked(packed: &[u8], width: usize, bits: usize, gain: u8) -> Vec<u8> {
    let mut samples = Vec::with_capacity(packed.len() * 8 / bits);
    for row in packed.chunks((width * bits).div_ceil(8)) {
        samples.extend((0..width).map(|x| (row[x * bits / 8] << (x * bits % 8) >> (8 - bits)) * gain));
    }
    samples
}

/// Samples of other types than an array's keep their values.
fn floats(samples: DecodingResult) -> Vec<f32> {
    macro_rules! cast {
        ($($variant:ident)*) => {
            match samples {
                DecodingResult::F32(samples) => samples,
                DecodingResult::F16(samples) => samples.into_iter().map(f32::from).collect(),
                $(DecodingResult::$variant(samples) => samples.into_iter().map(|value| value as f32).collect(),)*
            }
        };
    }
    cast!(U8 U16 U32 U64 I8 I16 I32 I64 F64)
}

struct Page {
    size: [usize; 2],
    /// Samples of a pixel.
    count: usize,
    is_planar: bool,
    model: Model,
}

impl Page {
    /// `narrow` rounds down to the samples' type.
    fn pixels<T: Element>(&self, samples: &[T], white: f32, narrow: impl Fn(f32) -> T) -> Decoding<Array> {
        let (channels, pixels) = (self.channels(), self.size[0] * self.size[1]);
        let samples = samples.get(..pixels * self.count).ok_or("it has too few samples")?;
        let mut image = blank(self.size, channels, T::TYPE)?;
        if matches!(self.model, Model::Plain) && !self.is_planar {
            image.values_mut().copy_from_slice(samples);
            return Ok(image);
        }
        let [pixel_step, sample_step] = if self.is_planar { [1, pixels] } else { [self.count, 1] };
        for (index, pixel) in image.values_mut::<T>().chunks_exact_mut(channels).enumerate() {
            let sample = |which: usize| -> f32 { samples[index * pixel_step + which * sample_step].into() };
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = narrow(match &self.model {
                    Model::Plain => sample(channel),
                    Model::Cmyk if channel == 3 => sample(4),
                    Model::Cmyk => (white - sample(channel)) * (white - sample(3)) / white,
                    Model::YCbCr => {
                        let [blue, red] = [[0.0, 1.402], [-0.344_136, -0.714_136], [1.772, 0.0]][channel];
                        sample(0) + blue * (sample(1) - 128.0) + red * (sample(2) - 128.0) + 0.5
                    }
                    Model::Palette(colors) => {
                        f32::from(colors[channel * colors.len() / 3 + sample(0) as usize]) * (white + 1.0) / 65536.0
                    }
                });
            }
        }
        Ok(image)
    }

    fn channels(&self) -> usize {
        match self.model {
            Model::Plain | Model::YCbCr => self.count,
            Model::Cmyk => self.count - 1,
            Model::Palette(_) => 3,
        }
    }
}

/// Where the low byte of the photometric interpretation is.
fn interpretation_byte(mut decoder: Decoder<Amended>) -> Decoding<u64> {
    let directory = decoder.ifd_pointer().ok_or("it has no page")?.0;
    decoder.goto_offset_u64(2)?;
    // A directory has its length, and for each entry a tag, a type, a count and a value.
    let (first, count_bytes) = if decoder.read_short()? == 43 { (directory + 8, 8) } else { (directory + 2, 4) };
    let mut entry = first;
    while decoder.goto_offset_u64(entry).and_then(|()| decoder.read_short())? != Tag::PhotometricInterpretation.to_u16()
    {
        entry += 4 + 2 * count_bytes;
    }
    Ok(entry + 4 + count_bytes + u64::from(decoder.byte_order() == ByteOrder::BigEndian))
}

/// A file in which one byte may be replaced.
struct Amended<'a> {
    file: &'a mut dyn Source,
    position: u64,
    byte: Option<(u64, u8)>,
}

impl Read for Amended<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (start, count) = (self.position, self.file.read(bytes)?);
        self.position += count as u64;
        if let Some((place, value)) = self.byte.filter(|(place, _)| (start..self.position).contains(place)) {
            bytes[(place - start) as usize] = value;
        }
        Ok(count)
    }
}

impl Seek for Amended<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.file.seek(target).inspect(|&position| self.position = position)
    }
}
