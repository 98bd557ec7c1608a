//! Pictures.

use ndfuse::io::Sample;
use ndfuse::prelude::*;

use super::*;
use crate::support::*;

fn pattern<T: Sample>(channels: usize, step: i32) -> NdArray<T> {
    (NdArray::range(0, 6 * channels as i32, 1) * step).cast().reshape((2, 3, channels)).unwrap()
}

fn halves() -> NdArray<u8> {
    NdArray::from_shape_fn((16, 32, 3), |(_, x, channel)| if channel == x / 16 * 2 { 200 } else { 30 })
}

fn load<T: Sample>(bytes: &[u8]) -> ndfuse::Result<NdArray<T>> {
    NdArray::load_image(Scratch::holding("no ending", bytes))
}

#[track_caller]
fn assert_near(got: &NdArray<u8>, want: &NdArray<u8>) {
    assert_eq!(got.shape(), want.shape());
    assert!((got.cast::<f32>() - want.cast::<f32>()).abs().mean().item().unwrap() < 3.0, "{got}");
}

/// A PNG file of eight-bit greys, whose data need not match its header.
fn grey_png(width: u32, height: u32, data: &[u8], orientation: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = png::Encoder::new(&mut bytes, width, height).write_header().unwrap();
    let exif = [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[orientation][..], &[0; 7]].concat();
    writer.write_chunk(png::chunk::eXIf, &exif).unwrap();
    writer.write_image_data(data).or_else(|_| writer.write_chunk(png::chunk::IDAT, data)).unwrap();
    drop(writer);
    bytes
}

#[test]
fn reads_what_pillow_writes() {
    let pngs = [fixture!("1.png"), fixture!("2.png"), fixture!("3.png"), fixture!("4.png")];
    for (channels, bytes) in (1..).zip(pngs).chain([(3, fixture!("3.tiff")), (3, fixture!("palette.png"))]) {
        assert_eq!(load::<u8>(bytes).unwrap(), pattern(channels, 10));
        assert_eq!(load::<u16>(bytes).unwrap(), pattern(channels, 2570));
        assert_eq!(load::<f32>(bytes).unwrap(), pattern::<f32>(channels, 10) / 255.0);
    }
    for bytes in [fixture!("deep.png"), fixture!("deep.tiff")] {
        assert_eq!(load::<u16>(bytes).unwrap(), pattern(1, 2731));
        assert_eq!(load::<u8>(bytes).unwrap().to_vec().unwrap(), [0, 11, 21, 32, 43, 53]);
    }
    assert_near(&load(fixture!("turned.jpg")).unwrap(), &halves().swapped_axes(0, 1));
}

#[test]
fn every_orientation_comes_out_upright() {
    let upright: [&[u8]; 8] =
        [b"abcdef", b"cbafed", b"fedcba", b"defabc", b"adbecf", b"daebfc", b"fcebda", b"cfbead"];
    for (orientation, want) in (1..).zip(upright) {
        let picture = load::<u8>(&grey_png(3, 2, b"abcdef", orientation)).unwrap();
        assert_eq!(
            (picture.shape()[0], picture.as_slice().unwrap()),
            (if orientation < 5 { 2 } else { 3 }, want)
        );
    }
}

#[test]
fn saved_pictures_read_back() {
    fn through<T: Sample>(picture: &NdArray<T>, file: Scratch) -> NdArray<T> {
        picture.save_image(&file).unwrap();
        NdArray::load_image(&file).unwrap()
    }
    for ending in ["png", "tiff"] {
        for channels in 1..=4 {
            let kept = if (channels, ending) == (2, "tiff") {
                vec![0, 0, 0, 1]
            } else {
                (0..channels as i64).collect()
            };
            let (kept, shallow, deep) =
                (NdArray::from(kept), pattern::<u8>(channels, 10), pattern::<u16>(channels, 2731));
            assert_eq!(
                through(&shallow, for_python(&format!("{channels}.{ending}"))),
                shallow.select(2, &kept)
            );
            assert_eq!(through(&deep, Scratch::new(&format!("a.{ending}"))), deep.select(2, &kept));
        }
        pattern::<u16>(1, 2731).save_image(for_python(&format!("deep.{ending}"))).unwrap();
    }
    assert_near(&through(&halves(), for_python("halves.jpg")), &halves());
    for device in devices() {
        let floats = on(&device, array![[-1.0, 0.2], [f32::NAN, 7.0]]).t();
        assert_eq!(through(&floats, Scratch::new("A.PNG")).to_vec().unwrap(), [0.0, 0.0, 0.2, 1.0]);
    }
    let every_shade = NdArray::range(0, 1 << 16, 1).cast::<u16>().reshape((256, 256, 1)).unwrap();
    let file = Scratch::new("a.png");
    (every_shade.cast::<f32>() / 65535.0).save_image(&file).unwrap();
    assert_eq!(NdArray::load_image(&file).unwrap(), every_shade);
}

#[test]
fn a_refused_save_keeps_the_old_file() {
    let file = Scratch::holding("a.jpg", "old");
    assert_refused(pattern::<u8>(4, 1).save_image(&file), "JPEG has no alpha");
    assert_refused(pattern::<u8>(5, 1).save_image(&file), "1 to 4 channels");
    assert_refused(NdArray::<u8>::zeros((0, 3)).save_image(&file), "at least one pixel");
    assert_refused(NdArray::<u8>::zeros((1, 70_000)).save_image(&file), "save_image: ");
    assert_refused(array![1.0].save_heatmap(&file), "save_heatmap: the array must have two axes");
    assert_refused(array![[1u8]].save_image(Scratch::new("a.bmp")), "must end in .png");
    assert_eq!(std::fs::read(&file).unwrap(), b"old");
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    assert_refused(load::<u8>(&grey_png(30_000, 30_000, &[0], 1)), "cannot hold 30000 by 30000 pixels");
    assert_refused(load::<u8>(&grey_png(40_000, 40_000, &[0], 1)), "past the limit");
    assert_refused(load::<u8>(b"GIF89a"), "image/gif");
    assert_refused(load::<u8>(b""), "not PNG, JPEG or TIFF");
    for bytes in [fixture!("3.png"), fixture!("3.tiff"), fixture!("deep.tiff"), fixture!("turned.jpg")] {
        let whole = load::<u16>(bytes).unwrap();
        // What follows the last pixel may be missing.
        (0..bytes.len())
            .for_each(|len| assert!(load(&bytes[..len]).ok().is_none_or(|cut| cut == whole), "{len}"));
    }
}

#[test]
fn a_heatmap_brightens_with_the_value() {
    let colours = |values: NdArray<f64>| {
        let file = Scratch::new("a.png");
        values.insert_axis(0).save_heatmap(&file).unwrap();
        NdArray::<u8>::load_image(&file).unwrap().index_axis(0, 0)
    };
    let brightness = colours(NdArray::linspace(3.0, 4.0, 32)).cast::<f32>().dot(&array![0.21, 0.72, 0.07]);
    assert!(brightness.to_vec().unwrap().is_sorted_by(|a, b| a < b));
    let [low, high, nan] = [[68, 1, 84], [253, 231, 37], [255, 0, 255]];
    let extremes = array![f64::NEG_INFINITY, f64::MIN, f64::NAN, f64::MAX, f64::INFINITY];
    assert_eq!(colours(extremes), array![low, low, nan, high, high]);
    assert_eq!(colours(array![5.0, 5.0]).row(0), colours(array![0.0, 0.5, 1.0]).row(1));
}

#[test]
fn buffers_convert_both_ways() {
    let long = image::GrayImage::from_raw(2, 1, vec![1, 2, 3]).unwrap();
    assert_eq!(NdArray::from(long), array![[[1], [2]]]);
    assert_eq!(image::GrayImage::try_from(array![[1, 2], [3, 4]].t()).unwrap().into_raw(), [1, 3, 2, 4]);
    assert_refused(image::RgbImage::try_from(&pattern::<u8>(4, 1)), "RGB pixels have 3 channels, not 4");
}
